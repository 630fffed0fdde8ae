"""The user's PBS Pro or OpenPBS jobs on this node."""
