"""Counters of a trainer's steps, read from outside and with no access to its memory."""
