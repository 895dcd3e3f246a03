"""Held-out predictions and residuals, and how good they are."""
