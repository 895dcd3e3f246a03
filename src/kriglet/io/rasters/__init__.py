"""Values on regular grids: GeoTIFF, NetCDF and xarray. Import this package only when a raster is in hand."""

from kriglet.extras import require_extra

require_extra("raster", "netCDF4", "pyproj", "rasterio", "xarray")
