"""The Python interface. The commands are built on the same functions."""
