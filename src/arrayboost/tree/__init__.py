"""Growing one tree from binned data and gradients: parameters, grower and constraints."""
