"""Values on regular grids: GeoTIFF, NetCDF and xarray. Import this package only when a raster is in hand."""
