"""Traced row functions, special functions and threads."""
