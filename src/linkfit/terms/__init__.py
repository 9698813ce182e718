"""The terms of a predictor: their columns for any rows, their labels, and perhaps a penalty."""
