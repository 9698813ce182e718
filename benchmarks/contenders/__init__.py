"""How each library is called. A library is imported inside its function, so that it may be missing."""
