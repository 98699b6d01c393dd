"""Estimates as labelled quantities, scores and summaries."""
