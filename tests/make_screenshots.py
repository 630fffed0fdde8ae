"""Draws everything in screenshots/ from the demo's lessons. Needs the dev extra and the DejaVu fonts.

python -m tests.make_screenshots
"""

from pathlib import Path

from perfmon.cli.demo import lessons
from perfmon.lessons.captions import Captions, captions_beside
from perfmon.recording.reader import Recording
from tests.rigs.pictures import picture
from tests.rigs.screens import controls_at

FOLDER = Path(__file__).parents[1] / "screenshots"
# By file name: the lesson, the terminal's size and its background.
STILLS = {
    "gpu-node": ("straggler", (160, 45), "dark"),
    "sambanova-node": ("rdu-small-model", (160, 45), "dark"),
    "80x24-light": ("too-few-cores", (80, 24), "light"),
}


def lesson_at(name, offset):
    path = lessons()[name]
    return controls_at(Recording(path), offset, captions=Captions(simulated=captions_beside(path).simulated))


def main():
    for file, (name, size, theme) in STILLS.items():
        picture(lesson_at(name, 44.5).draw(*size), theme).save(FOLDER / f"{file}.png", optimize=True)
    frames = [picture(lesson_at("too-few-workers", second + 0.5).draw(104, 26)) for second in range(4, 32)]
    palette = frames[-1].quantize(96)
    first, *rest = (frame.quantize(palette=palette, dither=0) for frame in frames)
    first.save(
        FOLDER / "stall.gif", save_all=True, append_images=rest, duration=[300] * len(rest) + [2500], loop=0
    )


if __name__ == "__main__":
    main()
