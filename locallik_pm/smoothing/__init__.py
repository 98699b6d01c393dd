"""Kernels, polynomial bases and windows. They know nothing of y."""
