"""A document as text, JSON, CSV or HTML."""
