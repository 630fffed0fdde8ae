"""The recording format's writer and reader."""
