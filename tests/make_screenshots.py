"""Draws everything in screenshots/ from the demo's lessons. Needs the dev extra and the DejaVu fonts.

python -m tests.make_screenshots
"""

import asyncio
from pathlib import Path

from perfmon.cli.demo import lessons
from perfmon.lessons.captions import Captions, captions_beside
from perfmon.recording.reader import Recording
from tests.rigs.pictures import picture
from tests.rigs.screens import dashboard, session_at

FOLDER = Path(__file__).parents[1] / "screenshots"
# By file name: the lesson, the terminal's size and the theme.
STILLS = {
    "gpu-node": ("straggler", (160, 45), "dark"),
    "sambanova-node": ("rdu-small-model", (160, 45), "dark"),
    "80x24-light": ("too-few-cores", (80, 24), "light"),
}


async def lesson_at(name, offset, size, theme):
    path = lessons()[name]
    captions = Captions(simulated=captions_beside(path).simulated)
    async with dashboard(session_at(Recording(path), offset, captions=captions), size, theme) as user:
        return picture(user.strips)


async def main():
    for file, (name, size, theme) in STILLS.items():
        still = await lesson_at(name, 44.5, size, theme)
        still.save(FOLDER / f"{file}.png", optimize=True)
    frames = [await lesson_at("too-few-workers", second + 0.5, (104, 26), "dark") for second in range(4, 32)]
    palette = frames[-1].quantize(96)
    first, *rest = (frame.quantize(palette=palette, dither=0) for frame in frames)
    first.save(
        FOLDER / "stall.gif", save_all=True, append_images=rest, duration=[300] * len(rest) + [2500], loop=0
    )


if __name__ == "__main__":
    asyncio.run(main())
