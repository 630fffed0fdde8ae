"""The job's processes: which to watch, their times and memory, and where they wait."""
