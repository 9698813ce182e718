"""The marginal likelihood of a model with group effects, and its maximum."""
