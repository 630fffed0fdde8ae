"""One module for each tool whose output becomes a report."""
