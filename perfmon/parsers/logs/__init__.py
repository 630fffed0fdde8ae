"""Saved logs of vendors' tools. A format is a module here and a line in `formats.FORMATS`."""
