"""What single terms and combinations of coefficients contribute."""
