"""Sums over windows whose rows are correlated."""
