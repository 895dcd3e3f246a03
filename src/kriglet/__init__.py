"""Spatial regression and kriging."""
