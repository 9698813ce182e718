"""Network meta-analysis: many treatments, from trials that each compare a few of them."""
