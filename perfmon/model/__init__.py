"""Rates, bounded history, and the Snapshot that consumers read."""
