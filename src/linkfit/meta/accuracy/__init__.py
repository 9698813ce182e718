"""Meta-analysis of a diagnostic test, by the bivariate binomial model of its sensitivity and specificity."""
