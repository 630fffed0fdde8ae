"""The dashboard on stored samples, with no terminal."""

from perfmon.feeds.playback import Playback
from perfmon.ui.controls import Controls


class Stored:
    """A Source in memory."""

    def __init__(self, samples):
        self._samples = sorted(samples, key=lambda sample: sample.time)

    def span(self):
        return self._samples[0].time, self._samples[-1].time

    def samples(self, since=None):
        return (sample for sample in self._samples if since is None or sample.time >= since)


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
