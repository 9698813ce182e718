"""From a problem to a fit: maximise, and give the warnings that are due."""

from collections.abc import Callable
from typing import TypeVar

from linkfit.errors import warn
from linkfit.inference.multilevel import Multilevel
from linkfit.inference.single_level import SingleLevel
from linkfit.inference.solution import Options
from linkfit.model.problem import Problem
from linkfit.results import notes
from linkfit.results.fit import FitResult

SomeFit = TypeVar("SomeFit", bound=FitResult)


def solve(kind: Callable[..., SomeFit], problem: Problem, options: Options) -> SomeFit:
    """Maximise, give whatever warnings are due, and wrap the result."""
    solution = (Multilevel if problem.model.groupings else SingleLevel)(problem, options)
    notes.check_curves(solution)
    for message, category in notes.cautions(solution):
        warn(message, category)
    return kind(solution.estimate, options, problem.census.nobs, problem.census.omitted, solution)
