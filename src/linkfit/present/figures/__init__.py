"""The plots of a result, each gathered as panels for `present.canvas` to draw."""
