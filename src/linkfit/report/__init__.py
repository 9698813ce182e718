"""Tables, plots and pages, made from plain frames and arrays."""
