"""Matplotlib figures, drawn through the public interface."""
