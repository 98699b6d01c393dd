"""Choosing the smoothing by leave-one-out."""
