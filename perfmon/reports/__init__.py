"""Whole-run evaluation and its renderers."""
