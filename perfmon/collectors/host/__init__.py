"""The host: cores, memory, traffic, energy and topology."""
