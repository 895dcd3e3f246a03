"""Ways to compute with a large covariance matrix, behind one interface."""
