"""Areas and their neighbours."""
