"""The report of a recording: totals kept while samples stream by, and the words for them."""
