"""How well a fit or a posterior describes its rows, and whether its numbers can be trusted."""
