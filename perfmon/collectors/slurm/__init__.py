"""The user's Slurm jobs on this node."""
