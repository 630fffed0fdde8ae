"""Pure functions from a frame to styled lines. The widgets and `--once` both draw with them."""
