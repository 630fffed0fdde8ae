"""The widgets. What changes on every tick is on the Line API, and the rest is stock."""
