"""Results with names: xarray objects, summaries and files."""
