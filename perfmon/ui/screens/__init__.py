"""The main screen with its views, and the modal screens over it."""
