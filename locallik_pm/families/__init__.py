"""Distributions of y, each one PyTensor graph. They know nothing of x."""
