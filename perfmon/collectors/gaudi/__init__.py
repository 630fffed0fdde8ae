"""Intel Gaudi, through hl-smi."""
