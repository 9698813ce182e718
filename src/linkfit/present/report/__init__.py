"""The HTML report: a model in words, its checks, and the page that holds them."""
