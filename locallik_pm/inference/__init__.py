"""Covariances, bands and draws."""
