"""Hugging Face models run in this process. Importing any module here but this one may import torch."""
