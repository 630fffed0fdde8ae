"""The base classes of everything that is sampled. Their field names are the recording format."""

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Frozen raw data. None means unknown, and counters stay cumulative."""


class Reading(Record, frozen=True, tag_field="kind"):
    """What one call of one collector returns. It stands alone: it never refers to an earlier one."""
