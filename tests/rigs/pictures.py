"""Draws a screenful as a terminal would, for screenshots. Needs Pillow and the DejaVu fonts."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont
from rich.terminal_theme import TerminalTheme

WIDTH, HEIGHT = 9, 19  # of a cell


def _terminal(background, text, palette):
    paper, ink, *colours = (tuple(bytes.fromhex(word)) for word in (background, text, *palette.split()))
    return TerminalTheme(paper, ink, colours[:8], colours[8:])


# The colours that a terminal itself supplies.
TERMINALS = {
    "dark": _terminal(
        "12141a",
        "dadee6",
        "000000 ff5f5f 00af5f d7af00 005fd7 af5fff 00afaf d0d0d0 "
        "6c6c6c ff8787 5fd787 ffd75f 0087d7 d787ff 5fd7d7 ffffff",
    ),
    "light": _terminal(
        "ffffff",
        "333333",
        "000000 cd3131 00bc00 949800 0451a5 bc05bc 0598bc 555555 "
        "666666 cd3131 14ce14 b5ba00 0451a5 bc05bc 0598bc a5a5a5",
    ),
}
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
