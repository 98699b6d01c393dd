"""Conditional distributions by local likelihood."""
