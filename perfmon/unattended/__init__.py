"""For when nobody watches: a command on each finding, metrics for Prometheus, and a look at every job."""
