"""Values at sites that were not measured."""
