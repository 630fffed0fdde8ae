"""Draws everything in screenshots/ from the demo's lessons. Needs the dev extra and the DejaVu fonts.

python -m tests.make_screenshots
"""

import asyncio
from pathlib import Path

from PIL import ImageDraw, ImageFont, ImageOps

from perfmon.lessons.captions import Captions, captions_beside
from perfmon.lessons.catalogue import lessons
from perfmon.recording.reader import Recording
from tests.rigs.pictures import HEIGHT, picture
from tests.rigs.screens import dashboard, session_at

FOLDER = Path(__file__).parents[1] / "screenshots"
# By file name: the lesson, the terminal's size and the theme.
STILLS = {
    "gpu-node": ("straggler", (160, 45), "dark"),
    "sambanova-node": ("rdu-small-model", (160, 45), "dark"),
    "80x24-light": ("too-few-cores", (80, 24), "light"),
}
# The walkthrough explains these in this order. Each number goes beside the first row with those words.
NUMBERED = (
    "STALL",
    "waits for data",
    "decode_image",
    "Try num_workers",
    "Timeline",
    "GPUs",
    "Host",
    "Processes",
)
MARGIN = 30


def opened(name, offset, size, theme):
    path = lessons()[name]
    captions = Captions(simulated=captions_beside(path).simulated)
    return dashboard(session_at(Recording(path), offset, captions=captions), size, theme)


async def lesson_at(name, offset, size, theme):
    async with opened(name, offset, size, theme) as user:
        return picture(user.strips)


async def annotated():
    async with opened("too-few-workers", 26.5, (100, 26), "dark") as user:
        image, rows = picture(user.strips), user.text.splitlines()
    image = ImageOps.expand(image.convert("RGB"), (MARGIN, 0, 0, 0), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.truetype("DejaVuSansMono-Bold.ttf", 16)
    top = (image.height - len(rows) * HEIGHT) / 2
    for number, words in enumerate(NUMBERED, 1):
        row = next(row for row, text in enumerate(rows) if words in text)
        pen.text((MARGIN / 2, top + (row + 0.5) * HEIGHT), str(number), "black", font, anchor="mm")
    return image


async def main():
    for file, (name, size, theme) in STILLS.items():
        still = await lesson_at(name, 24.5, size, theme)
        still.save(FOLDER / f"{file}.png", optimize=True)
    (await annotated()).save(FOLDER / "annotated.png", optimize=True)
    frames = [await lesson_at("too-few-workers", second + 0.5, (104, 26), "dark") for second in range(3, 27)]
    palette = frames[-1].quantize(96)
    first, *rest = (frame.quantize(palette=palette, dither=0) for frame in frames)
    first.save(
        FOLDER / "stall.gif", save_all=True, append_images=rest, duration=[300] * len(rest) + [2500], loop=0
    )


if __name__ == "__main__":
    asyncio.run(main())
