"""Traced row functions, special functions and factorizations."""
