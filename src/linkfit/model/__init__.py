"""A formula and a family joined to data: parameters, names, priors and identification."""
