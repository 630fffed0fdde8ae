"""Draws a screenful as a terminal would, for screenshots. Needs Pillow and the DejaVu fonts."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont
from rich.terminal_theme import TerminalTheme

WIDTH, HEIGHT = 9, 19  # of a cell
# The colours that the terminal itself supplies: its background, its text, and its palette of 8 + 8.
TERMINALS = {
    "dark": TerminalTheme(
        (18, 20, 26),
        (218, 222, 230),
        [(0, 0, 0), (255, 95, 95), (0, 175, 95), (215, 175, 0), (0, 95, 215), (175, 95, 255), (0, 175, 175), (208, 208, 208)],
        [(108, 108, 108), (255, 135, 135), (95, 215, 135), (255, 215, 95), (0, 135, 215), (215, 135, 255), (95, 215, 215), (255, 255, 255)],
    ),
    "light": TerminalTheme(  # xterm's
        (255, 255, 255),
        (0, 0, 0),
        [(0, 0, 0), (205, 0, 0), (0, 205, 0), (205, 205, 0), (0, 0, 238), (205, 0, 205), (0, 205, 205), (229, 229, 229)],
        [(127, 127, 127), (255, 0, 0), (0, 255, 0), (255, 255, 0), (92, 92, 255), (255, 0, 255), (0, 255, 255), (255, 255, 255)],
    ),
}  # fmt: skip
BRAILLE = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))


@cache
def _font(bold):
    return ImageFont.truetype(f"DejaVuSansMono{'-Bold' * bold}.ttf", 15)


@cache
def _cell(char, ink, paper, bold):
    image = Image.new("RGB", (WIDTH, HEIGHT), paper)
    pen, middle = ImageDraw.Draw(image), HEIGHT // 2
    if "⠀" <= char <= "⣿":
        for bit, (column, row) in enumerate(BRAILLE):
            if ord(char) >> bit & 1:
                x, y = 1 + round(4.4 * column), 1 + round(4.75 * row)
                pen.rectangle((x, y, x + 2, y + 2), ink)
    elif "▁" <= char <= "▇":
        pen.rectangle((0, HEIGHT - HEIGHT * (ord(char) - 0x2580) // 8, WIDTH, HEIGHT), ink)
    elif char in "─━":
        pen.line((0, middle, WIDTH, middle), ink, 3 if char == "━" else 1)
    elif char in "│▌":
        pen.rectangle((4 if char == "│" else 0, 0, 4 if char == "│" else 3, HEIGHT), ink)
    elif char in "╭╮╰╯":
        left, top = 4 if char in "╭╰" else -20, middle if char in "╭╮" else -20
        pen.rounded_rectangle(
            (left, top, 40 if left == 4 else 4, 60 if top == middle else middle), 4, outline=ink
        )
    else:
        pen.text((0, 0), char, ink, _font(bold))
    return image


def picture(strips, terminal="dark"):
    """`strips` are Textual's, one for each line of the screen."""
    palette = TERMINALS[terminal]
    size = (strips[0].cell_length * WIDTH + 16, len(strips) * HEIGHT + 16)
    image = Image.new("RGB", size, _colours(next(iter(strips[0])).style, palette)[1])
    for y, strip in enumerate(strips):
        x = 0
        for words, style, _ in strip:
            for char in words:
                cell = _cell(char, *_colours(style, palette), bool(style and style.bold))
                image.paste(cell, (8 + x * WIDTH, 8 + y * HEIGHT))
                x += 1
    return image


@cache
def _colours(style, palette):
    ink, paper = palette.foreground_color, palette.background_color
    if style and style.color:
        ink = style.color.get_truecolor(palette)
    if style and style.bgcolor:
        paper = style.bgcolor.get_truecolor(palette, foreground=False)
    return (tuple(paper), tuple(ink)) if style and style.reverse else (tuple(ink), tuple(paper))
