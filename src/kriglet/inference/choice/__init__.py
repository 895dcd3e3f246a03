"""The default covariance: its candidates, and which of them wins."""
