"""Meta-analysis: reading studies, their models, and the results and figures of a review."""
