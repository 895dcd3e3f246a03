"""Bounded regions and surfaces, cut into triangles."""
