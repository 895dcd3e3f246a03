"""Processes on meshes, networks and lattices, and their sparse precisions."""
