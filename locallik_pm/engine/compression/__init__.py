"""Many neighbouring rows as a few weighted ones, with the same sums."""
