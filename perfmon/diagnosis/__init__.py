"""One small rule per cause: a window of history in, a Finding out."""
