"""One module per source of readings, and the scheduler that runs them."""
