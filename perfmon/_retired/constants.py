"""Lists that the product now learns from its samples."""

from perfmon.samples import Sources

ACCELERATOR_SOURCES = Sources().accelerators
