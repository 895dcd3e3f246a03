"""The model, its likelihood and the inference that follows from it."""
