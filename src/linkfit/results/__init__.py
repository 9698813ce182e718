"""The numbers of a fit or a posterior, under their names."""
