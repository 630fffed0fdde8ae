"""The one stylesheet. The background is the terminal's own, and every colour reads on light and dark."""

from collections.abc import Mapping
from typing import NamedTuple


class Look(NamedTuple):
    colour: int | None = None  # of 256
    basic: int | None = None  # of 16
    bold: bool = False
    reverse: bool = False


_COLOURS = {
    "dim": (244, None),
    "frame": (242, 8),
    "good": (35, 2),
    "good-deep": (29, 2),
    "warn": (172, 3),
    "bad": (203, 1),
    "host": (32, 6),
    "host-deep": (26, 4),
    "accent": (135, 5),
    "teal": (37, 6),
}
LOOKS = {
    "": Look(),
    "bold": Look(bold=True),
    "advice": Look(*_COLOURS["teal"], bold=True),
    "chosen": Look(bold=True, reverse=True),
    **{name: Look(*colour) for name, colour in _COLOURS.items()},
    **{f"{name} bold": Look(*colour, bold=True) for name, colour in _COLOURS.items()},
    **{f"{name} badge": Look(*colour, bold=True, reverse=True) for name, colour in _COLOURS.items()},
}


def count_colours(environment: Mapping[str, str]) -> int:
    """ssh and srun pass on TERM but not COLORTERM, so terminals that name only themselves are listed."""
    if environment.get("NO_COLOR"):
        return 0
    signs = ("256color", "direct", "truecolor", "24bit", "kitty", "ghostty", "alacritty", "foot", "wezterm")
    names = environment.get("TERM", "") + environment.get("COLORTERM", "")
    return 256 if any(sign in names for sign in signs) else 16


def colour_of(look: Look, colours: int) -> int | None:
    return look.colour if colours >= 256 else look.basic if colours else None


def escape_code(look: Look, colours: int) -> str:
    codes = ["0", *["1"] * look.bold, *["7"] * look.reverse]
    if (colour := colour_of(look, colours)) is not None:
        codes.append(f"38;5;{colour}" if colour > 15 else str(30 + colour if colour < 8 else 82 + colour))
    return f"\x1b[{';'.join(codes)}m"
