"""What Linux perf can tell: time in MPI, and hardware counters."""
