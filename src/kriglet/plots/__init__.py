"""A fit in pictures."""
