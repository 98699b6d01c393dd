"""Statuses, messages, options and compiled scalar functions."""
