"""Empirical variograms of residuals, beside those of the model."""
