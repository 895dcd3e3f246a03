"""Covariances and their derivatives as look-up tables."""
