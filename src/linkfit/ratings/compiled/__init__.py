"""Loops over games, compiled by Numba."""
