"""AMD GPUs: amdgpu's sysfs files, or rocm-smi where those give no utilisation."""
