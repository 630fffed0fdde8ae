"""AWS Trainium and Inferentia, through neuron-monitor."""
