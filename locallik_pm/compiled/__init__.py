"""Numba's decorators and records, and scalar functions that vectorise inside a loop."""
