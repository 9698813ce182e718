"""Laplace's approximation over the coefficients as well, by which smooths choose their penalties."""
