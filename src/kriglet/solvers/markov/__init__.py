"""The solver for fields with a sparse precision."""
