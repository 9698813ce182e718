"""Paired comparisons: reading games, their models, and the results and figures of a league."""
