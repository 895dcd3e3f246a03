"""Where sites live, and how far apart they are."""
