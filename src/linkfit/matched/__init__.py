"""The results of a model with `strata(set)`: matched studies, and choices among alternatives."""
