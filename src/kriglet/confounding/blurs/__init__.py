"""Blurred copies of the covariates, from which the scale check forms its bands."""
