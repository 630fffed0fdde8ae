"""The parts of the dashboard. Each is a pure function from figures and a size to lines."""
