"""Roads, rivers and other metric graphs."""
