"""The one exception that a user is meant to see."""


class PerfmonError(Exception):
    """A failure whose message is one line that names the cause. The command prints it and exits 1."""
