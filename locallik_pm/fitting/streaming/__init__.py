"""Fitting rows that are not in memory."""
