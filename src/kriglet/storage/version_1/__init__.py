"""Models saved by kriglet 0.1.0. Nothing else in the package knows their format."""
