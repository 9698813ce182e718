"""Tests: of combinations of coefficients, of terms, between nested fits, and of overdispersion."""
