"""The first release's screen: one canvas, with its own keys, painter and terminal driver."""
