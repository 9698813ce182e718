"""Intervals beyond Wald's: from profile likelihoods, and for the spreads and a family's constants."""
