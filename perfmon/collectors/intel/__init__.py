"""Intel's data centre GPUs: xpu-smi, or the driver's own files where that tool is missing."""
