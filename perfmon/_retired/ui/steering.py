"""The keys that move the playhead."""

from perfmon.feeds.playback import Playback

SEEKS = {"left": -5, "right": 5, "shift+left": -60, "shift+right": 60, "<": -60, ">": 60}
JUMPS = ("[", "]")
KEYS = frozenset({" ", ",", ".", "home", "end", "-", "+", "=", "l", *SEEKS, *JUMPS})


def steer(playback: Playback, key: str) -> str | None:
    """Act on one of KEYS. The result says why nothing happened, where that is not plain."""
    if key == " ":
        playback.toggle_pause()
    elif key in SEEKS:
        playback.seek(playback.position + SEEKS[key])
    elif key in (",", "."):
        playback.step(forward=key == ".")
    elif key in ("home", "end"):
        playback.seek(0.0 if key == "home" else float("inf"))
    elif key in JUMPS:
        if not playback.jump(forward=key == "]"):
            return f"No {'later' if key == ']' else 'earlier'} stall has been found."
    elif key == "l":
        playback.looping = not playback.looping and not playback.live
    elif playback.following:
        return "Speed is for the past: rewind with ←. The interval is set with -i."
    else:
        playback.change_speed(-1 if key == "-" else 1)
    return None
