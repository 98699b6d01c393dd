"""The local likelihood in a PyMC model: its Potential, calibration, variables and NUTS."""
