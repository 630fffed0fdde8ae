"""Python stacks, through py-spy."""
