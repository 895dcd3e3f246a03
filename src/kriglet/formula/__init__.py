"""From a formula and a table to the checked arrays that a fit works on."""
