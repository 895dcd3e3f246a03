"""Flat space and the globe."""
