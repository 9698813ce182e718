"""Limits of floating-point arithmetic that many calculations guard against."""

TINY = 1e-300  # stands for 0 where 0 would be divided by, or have its logarithm taken
