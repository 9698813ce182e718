"""The maximum likelihood of a model with no penalized term, and the variants of that fit."""
