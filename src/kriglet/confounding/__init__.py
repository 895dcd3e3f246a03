"""Whether a covariate's effect depends on the scale at which it is measured."""
