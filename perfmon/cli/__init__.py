"""The commands: the only place that joins a feed to a consumer."""
