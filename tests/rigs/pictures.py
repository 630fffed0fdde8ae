"""Draws a screenful as a terminal would, for screenshots. Needs Pillow and the DejaVu fonts."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont
from rich.color import Color

from perfmon.ui.palette import LOOKS

WIDTH, HEIGHT = 9, 19  # of a cell
THEMES = {"dark": ((18, 20, 26), (218, 222, 230)), "light": ((255, 255, 255), (30, 32, 38))}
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


def picture(lines, theme="dark"):
    paper, default = THEMES[theme]
    columns = max(sum(len(words) for words, _ in line) for line in lines)
    image = Image.new("RGB", (columns * WIDTH + 16, len(lines) * HEIGHT + 16), paper)
    for y, line in enumerate(lines):
        x = 0
        for words, style in line:
            look = LOOKS[style]
            ink = default if look.colour is None else tuple(Color.from_ansi(look.colour).get_truecolor())
            for char in words:
                colours = (paper, ink) if look.reverse else (ink, paper)
                image.paste(_cell(char, *colours, look.bold), (8 + x * WIDTH, 8 + y * HEIGHT))
                x += 1
    return image
