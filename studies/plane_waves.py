"""A Matérn field as a sum of random plane waves. It shares no code with kriglet, and costs time linear in the sites."""

import numpy as np


def matern_field(sites, rng, range_, smoothness, waves=1000):
    """Of variance 1. The frequencies follow the spectral density, which is a multivariate Student's t."""
    frequencies = rng.normal(size=(sites.shape[1], waves)) / np.sqrt(rng.chisquare(2 * smoothness, waves)) / range_
    phases, amplitudes = rng.uniform(0, 2 * np.pi, waves), np.sqrt(2 * rng.exponential(size=waves) / waves)
    parts = np.array_split(sites, 1 + len(sites) // 2000)
    return np.concatenate([np.cos((part @ frequencies + phases).astype(np.float32)) @ amplitudes for part in parts])
