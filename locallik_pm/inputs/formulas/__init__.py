"""From formulas and a table of data to an additive model."""
