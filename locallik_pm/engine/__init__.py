"""The compiled solver that finds the maximum at every target."""
