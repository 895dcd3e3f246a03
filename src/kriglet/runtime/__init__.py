"""Threads and clusters, compilation, memory and progress."""
