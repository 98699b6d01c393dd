"""Estimates at targets and at rows, with all the terms together."""
