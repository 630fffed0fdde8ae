"""The causes that only a profile or a job's accounting can show. The others are in `perfmon.causes`."""

from perfmon.words import Word


class ProfileCause(Word):
    COMMUNICATION = "communication"
    SMALL_MESSAGES = "small-messages"
    SLOW_SECTION = "slow-section"
    OUTSIDE_SECTIONS = "outside-sections"
