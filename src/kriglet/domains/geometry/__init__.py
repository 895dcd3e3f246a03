"""Lines, polygons and how they touch."""
