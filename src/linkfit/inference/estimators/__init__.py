"""The methods that `method=` names, their solutions, and the estimators of the covariance that `cov=` names."""
