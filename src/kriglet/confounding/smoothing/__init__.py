"""Smoothed covariates as formula terms."""
