"""What the sources of GPUs have in common, whatever their vendor."""
