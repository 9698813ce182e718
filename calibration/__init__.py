"""Seeded simulations of how often linkfit's default tests and intervals raise a false alarm."""
