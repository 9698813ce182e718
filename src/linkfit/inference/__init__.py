"""Covariances, tests, intervals, predictions and effects."""
