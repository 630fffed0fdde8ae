"""What `perfmon doctor` gathers besides the collectors' own readings."""
