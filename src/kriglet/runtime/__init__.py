"""Threads, compilation and progress."""
