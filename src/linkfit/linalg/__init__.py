"""Factorizations and solvers of symmetric matrices: dense, block-eliminated and sparse."""
