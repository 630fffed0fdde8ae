"""Where samples come from: this node, a recording, a vendor's log, other nodes."""
