"""Loops that Numba compiles. Import these late, so that small fits never load it."""
