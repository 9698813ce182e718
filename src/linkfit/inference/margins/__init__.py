"""What a model says of chosen rows: marginal effects, marginal means, ratio curves and rating tables.

Each is some rows (`grids`, or the data's own in `averages`), a combination of the model's values in them, and one
table of intervals (`quantities`).
"""
