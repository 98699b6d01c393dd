"""From a PyTensor graph of scalars to numbers."""
