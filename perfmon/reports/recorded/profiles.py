"""Where the time went in the job's own code, for each cause."""

from collections.abc import Iterable, Sequence

from perfmon.causes import Cause
from perfmon.diagnosis.episodes import Episode
from perfmon.model.profile import tree
from perfmon.reports.document import Tree


def profile_blocks(episodes: Iterable[Episode], causes: Sequence[Cause]) -> list[Tree]:
    """Of each cause's longest episode that has stacks."""
    longest: dict[Cause, Episode] = {}
    for episode in sorted(episodes, key=lambda episode: episode.end - episode.start):
        if episode.stacks:
            longest[episode.cause] = episode
    return [
        Tree(f"In the code: {cause.heading.lower()}", tree(longest[cause].stacks))
        for cause in dict.fromkeys(causes)
        if cause in longest
    ]
