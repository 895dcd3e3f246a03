"""Predictions at many sites, on their way to a raster or a file."""
