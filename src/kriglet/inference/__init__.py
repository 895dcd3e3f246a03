"""The likelihood, the search for its maximum, intervals, and the choice of covariance."""
