"""AMD GPUs: amdgpu's sysfs files, or else amd-smi or rocm-smi where those give no utilisation."""
