"""What NVML and nvidia-smi have in common."""

MIG_NOTE = "MIG mode: the driver gives no utilisation"

CLOCK_REASONS = {
    0x1: "idle",
    0x2: "application-clocks",
    0x4: "power-cap",
    0x8: "hardware-slowdown",
    0x10: "sync-boost",
    0x20: "software-thermal",
    0x40: "hardware-thermal",
    0x80: "power-brake",
    0x100: "display-clocks",
    0x200: "board-limit",
    0x400: "reliability",
}


def clock_reasons(mask: int) -> tuple[str, ...]:
    return tuple(name for bit, name in CLOCK_REASONS.items() if mask & bit)


def is_mps_server(name: str | None) -> bool:
    """By its path, or by the 15 characters that the kernel keeps. It only passes on its clients' work."""
    return (name or "").rpartition("/")[2].startswith("nvidia-cuda-mps")
