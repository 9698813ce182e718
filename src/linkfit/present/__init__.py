"""Summaries, tables, plots and reports of a result."""
