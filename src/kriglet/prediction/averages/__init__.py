"""Averages and totals over groups of sites, polygons and blocks."""
