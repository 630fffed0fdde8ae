"""The one exception that a user is meant to see."""


class PerfmonError(Exception):
    """A failure whose message is one line that names the cause. The command prints it and exits 1."""


# Only a doctored file has figures that overflow, so they are not checked one by one.
TOO_LARGE = "the input holds a figure that is too large to be real"
