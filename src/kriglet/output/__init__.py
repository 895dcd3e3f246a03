"""What leaves kriglet: summaries and saved models."""
