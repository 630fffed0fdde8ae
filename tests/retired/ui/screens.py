"""The retired screen on stored samples, with no terminal."""

from perfmon._retired.ui.controls import Controls
from perfmon.feeds.playback import Playback


def controls_at(source, offset=float("inf"), **options):
    """Paused that many seconds into the source, with all of it surveyed."""
    playback = Playback(source)
    while playback.survey_more():
        pass
    playback.seek(source.span()[0] + offset)
    return Controls(playback, **options)


def text_of(lines):
    return "\n".join("".join(words for words, _ in line).rstrip() for line in lines)


def after(controls, *keys, size=(120, 40)):
    """The screen's text after those keys."""
    for key in keys:
        controls.draw(*size)
        controls.press(key)
    return text_of(controls.draw(*size))
