"""Which roof a GPU is nearer, from GPM's activity figures."""


def nearer_roof(pipe_percent: float | None, dram_percent: float | None) -> str | None:
    """Compute or memory. `pipe_percent` is that of the busiest arithmetic pipe."""
    if pipe_percent is None or dram_percent is None or not pipe_percent + dram_percent:
        return None
    return "compute" if pipe_percent >= dram_percent else "memory"
