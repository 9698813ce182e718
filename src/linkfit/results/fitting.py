"""From a problem to a fit: maximise, and give the warnings that are due."""

from collections.abc import Callable
from typing import TypeVar

from linkfit.errors import LinkfitWarning, warn
from linkfit.inference.estimators.solution import Estimator
from linkfit.model.problem import Problem
from linkfit.results import notes
from linkfit.results.fit import FitResult

SomeFit = TypeVar("SomeFit", bound=FitResult)


def solve(
    kind: Callable[..., SomeFit],
    problem: Problem,
    estimator: Estimator,
    caution: Callable[[str, type[LinkfitWarning]], None] = warn,
) -> SomeFit:
    """Maximise, give whatever warnings are due, and wrap the result."""
    solution = estimator.solve(problem)
    notes.check_curves(solution)
    for message, category in notes.cautions(solution):
        caution(message, category)
    return kind(solution.estimate, estimator, problem.data_summary.nobs, problem.data_summary.omitted, solution)
