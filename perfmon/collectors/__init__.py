"""One module per source of readings, and the scheduler that runs them."""

import logging

# With no handler at all, Python would print a collector's traceback over the dashboard.
logging.getLogger(__name__).addHandler(logging.NullHandler())
