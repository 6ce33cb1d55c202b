"""The twins' recipes, data and training loop."""
