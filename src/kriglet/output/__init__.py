"""What leaves kriglet: summaries, plots, reports, saved models and files of predictions."""
