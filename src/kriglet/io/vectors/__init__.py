"""Points, lines and polygons in GIS files and GeoDataFrames."""
