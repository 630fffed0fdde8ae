"""NVIDIA GPUs: NVML, or nvidia-smi where that does not load."""
