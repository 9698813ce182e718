"""From the options of `lf.fit` to a penalized fit."""

from collections.abc import Mapping, Sequence
from typing import Any

from linkfit.data.partitions import Whole
from linkfit.data.table import check_columns
from linkfit.errors import OptionError
from linkfit.inference.estimators.solution import Estimator
from linkfit.model.problem import Problem
from linkfit.model.specification import Specification
from linkfit.results.fitting import solve
from linkfit.shrinkage.fitted import PenalizedFit
from linkfit.shrinkage.penalty import ElasticNet
from linkfit.shrinkage.solution import NoErrors, PenalizedLikelihood

_REASONS = {
    "method": "the penalty is the method",
    "quadrature": "a penalized model has no group-level terms",
    "cov": "a penalized fit has no standard errors",
    "strata": "a penalized fit has no standard errors",
    "stream": "a penalized fit holds its rows in memory",
}


def formula_columns(penalty: object, columns: Sequence[str]) -> Sequence[str]:
    """The columns that a formula may use under this penalty, if there is one: all but that of the folds."""
    if penalty is not None and not isinstance(penalty, ElasticNet):
        raise OptionError(
            f"penalty= takes lf.ElasticNet(), not {penalty!r}. That is the lasso; for ridge, give it l1_ratio=0."
        )
    if penalty is None or not isinstance(penalty.folds, str):
        return columns
    check_columns([penalty.folds], columns)
    return [name for name in columns if name != penalty.folds]


def fit_penalized(source: Any, spec: Specification, penalty: ElasticNet, others: Mapping[str, Any]) -> PenalizedFit:
    """`others` are the options of `lf.fit` that cannot go with a penalty."""
    for option, value in others.items():
        if value not in (None, False) and (option, value) != ("method", "ml"):
            raise OptionError(f"{option}= cannot go with penalty=, since {_REASONS[option]}. Leave it out.")
    spec, folds = penalty.applied(spec), [penalty.folds] if isinstance(penalty.folds, str) else []
    table = source.table([*spec.columns(), *folds], spec.label_columns.union(folds))
    return solve(PenalizedFit, Problem.read(spec, Whole(table)), Estimator(PenalizedLikelihood(penalty), NoErrors()))
