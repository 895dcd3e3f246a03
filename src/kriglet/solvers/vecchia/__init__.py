"""Vecchia's approximation: each site is conditioned on a few earlier neighbours."""
