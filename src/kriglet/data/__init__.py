"""From files and frames to checked arrays."""
