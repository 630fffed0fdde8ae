"""Pure functions from other tools' text to records, shared by the collectors and by replay."""
