"""What the batch systems' collectors have in common: a job's processes, cgroup and GPUs on this node."""
