"""SambaNova tiles."""
