"""A terminal dashboard for compute nodes that says why the accelerators are waiting."""
