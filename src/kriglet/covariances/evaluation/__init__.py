"""The compiled evaluation of pair functions: their terms, the look-up in a table, and the loops over pairs."""
