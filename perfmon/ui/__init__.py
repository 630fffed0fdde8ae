"""The dashboard: a Textual app. `app.py` is the place to start reading."""
