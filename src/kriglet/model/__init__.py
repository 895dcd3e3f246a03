"""A model is a mean plus a list of effects: y = offset + X b + (the sum over effects of Z u) + noise."""
