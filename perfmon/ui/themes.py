"""The themes, the colour of each style that panels draw with, and the user's choice of theme."""

import contextlib
from functools import cache
from pathlib import Path

from platformdirs import user_config_path
from rich.style import Style
from textual.color import Color
from textual.theme import BUILTIN_THEMES, Theme

# The theme's variable behind each colour that panels name.
_COLOURS = {
    "dim": "muted",
    "frame": "border-blurred",
    "good": "success",
    "good-deep": "success-deep",
    "warn": "warning",
    "bad": "error",
    "host": "primary",
    "host-deep": "primary-deep",
    "accent": "accent",
    "teal": "secondary",
}
# In Textual's markup. Advice has the text's own colour, the only one that reads on every background.
STYLES = {
    "": "",
    "bold": "bold",
    "advice": "bold",
    "chosen": "bold reverse",
    **{name: f"${variable}" for name, variable in _COLOURS.items()},
    **{f"{name} bold": f"${variable} bold" for name, variable in _COLOURS.items()},
    **{f"{name} badge": f"${variable} bold reverse" for name, variable in _COLOURS.items()},
}

TERMINAL = Theme(
    name="terminal",
    ansi=True,
    foreground="ansi_default",
    background="ansi_default",
    primary="ansi_bright_blue",
    secondary="ansi_cyan",
    accent="ansi_magenta",
    success="ansi_green",
    warning="#d78700",  # a terminal's own yellow cannot be read on white
    error="ansi_red",
    variables={
        **BUILTIN_THEMES["ansi-dark"].variables,
        "muted": "#808080",  # and its grey may be its background
        "border-blurred": "#6c6c6c",
        "success-deep": "ansi_green",
        "primary-deep": "ansi_bright_blue",
        "ansi-background": "ansi_default",
        "ansi-foreground": "ansi_default",
        "block-cursor-background": "ansi_default",
        "block-cursor-foreground": "ansi_default",
        "block-cursor-text-style": "bold reverse",
        "block-cursor-blurred-background": "ansi_default",
        "block-cursor-blurred-foreground": "ansi_default",
        "block-cursor-blurred-text-style": "bold reverse",
        "input-cursor-background": "ansi_default",
        "input-cursor-foreground": "ansi_default",
        "input-cursor-text-style": "reverse",
    },
)
DARK = Theme(
    name="dark",
    foreground="#dadee6",
    background="#12141a",
    primary="#0087d7",
    secondary="#00afaf",
    accent="#af5fff",
    success="#00af5f",
    warning="#d78700",
    error="#ff5f5f",
    variables={
        "muted": "#8a8a8a",
        "border-blurred": "#6c6c6c",
        "success-deep": "#00875f",
        "primary-deep": "#005fd7",
    },
)
LIGHT = Theme(
    name="light",
    dark=False,
    foreground="#1e2026",
    background="#ffffff",
    primary="#005fd7",
    secondary="#005f87",
    accent="#8700d7",
    success="#008700",
    warning="#af5f00",
    error="#d70000",
    variables={
        "muted": "#6c6c6c",
        "border-blurred": "#9e9e9e",
        "success-deep": "#005f00",
        "primary-deep": "#005faf",
    },
)
# Okabe and Ito's colours: healthy is blue, a warning yellow and a stall vermilion.
COLOUR_BLIND = Theme(
    name="colour-blind",
    foreground="#dadee6",
    background="#12141a",
    primary="#bcbcbc",
    secondary="#009e73",
    accent="#cc79a7",
    success="#56b4e9",
    warning="#f0e442",
    error="#d55e00",
    variables={
        "muted": "#8a8a8a",
        "border-blurred": "#6c6c6c",
        "success-deep": "#0072b2",
        "primary-deep": "#949494",
    },
)
THEMES = {theme.name: theme for theme in (TERMINAL, DARK, LIGHT, COLOUR_BLIND)}


@cache
def line_styles(theme_name: str) -> dict[str, Style]:
    """`STYLES` as the Line API takes them."""
    theme = THEMES[theme_name]
    variables = theme.to_color_system().generate() | theme.variables

    def colour(variable: str) -> Color:
        return Color.parse(variables[variable])

    styles = {}
    for name, markup in STYLES.items():
        words = markup.split()
        variable = next((word[1:] for word in words if word.startswith("$")), "foreground")
        styles[name] = Style(
            color=colour(variable).rich_color,
            bgcolor=colour("background").rich_color,
            bold="bold" in words or None,
            reverse="reverse" in words or None,
        )
    return styles


def _choice_file() -> Path:
    return user_config_path("perfmon") / "theme"


def remembered_theme() -> str:
    with contextlib.suppress(OSError):
        name = _choice_file().read_text(errors="replace").strip().lower()
        if name in THEMES:
            return name
    return TERMINAL.name


def remember_theme(name: str) -> None:
    """On many compute nodes the home is read-only. The choice then lasts for this run."""
    with contextlib.suppress(OSError):
        _choice_file().parent.mkdir(parents=True, exist_ok=True)
        _choice_file().write_text(f"{name}\n")
