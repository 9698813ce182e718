"""From an estimate to any rows: their predictors, means, intervals and simulated outcomes."""
