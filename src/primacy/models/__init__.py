"""Everything that answers a prompt: local models, endpoints and functions."""
