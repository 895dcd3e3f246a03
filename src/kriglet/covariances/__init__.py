"""Covariance families and the look-up table through which solvers evaluate them."""
