"""The demo's recordings and their captions."""
