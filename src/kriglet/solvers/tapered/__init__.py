"""Sparse covariance matrices: a covariance times a taper, or one that has a support of its own."""
