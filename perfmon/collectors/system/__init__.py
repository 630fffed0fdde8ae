"""What every source draws on: /proc, cgroups, child processes, tools and threads."""
