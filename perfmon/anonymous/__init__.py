"""Makes the samples of a recording fit to share, for `perfmon cut --anonymise`."""
