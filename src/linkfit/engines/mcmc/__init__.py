"""Samplers. They work in coordinates in which the posterior is close to a standard normal."""
