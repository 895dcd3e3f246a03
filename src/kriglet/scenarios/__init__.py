"""Simulated fields and regressions with a known effect."""
