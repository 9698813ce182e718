"""What the rows say of each smooth's rough coefficients, by which the sampler standardizes them."""

from typing import NamedTuple

import numpy as np

from linkfit.engines.smoothing.fitting import SmoothedMaximum, maximize_smoothed, start_smoothing
from linkfit.engines.smoothing.working import WorkingModel
from linkfit.errors import FitError
from linkfit.linalg.information import Dense
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array


class SmoothEvidence(NamedTuple):
    """The precisions and starting values of a fit by REML. Only the sampler's speed depends on them."""

    precisions: Array  # by position: what the rows add to a rough coefficient's prior precision
    spreads: Array  # where to start, curve after curve
    fixed: Array | None = None  # likewise, if the penalized likelihood has a finite maximum

    @classmethod
    def none(cls, problem: Problem) -> "SmoothEvidence":
        table = problem.parameter_table
        return cls(np.zeros(table.size), np.ones(sum(curve.penalty.size for curve in table.curves)))

    @classmethod
    def of(cls, problem: Problem) -> "SmoothEvidence":
        """The evidence at the fit by REML or, if there is none, where that fit starts."""
        if not problem.parameter_table.curves:
            return cls.none(problem)
        found = _finite_maximum(problem)
        criterion = found.criterion if found else start_smoothing(problem)
        at, spreads = (found.evaluation.expansion, found.evaluation.spreads) if found else (criterion.first, None)
        coefficients = criterion.coefficients
        least, moderate = WorkingModel(coefficients, at.fixed, at.gradient, at.information).ranges()
        spreads, scale = moderate if spreads is None else np.maximum(spreads, 3 * least), criterion.scale(at, spreads)
        prior = coefficients.precisions(spreads)
        solver = Dense(at.information + np.diag(prior)).reflected(coefficients.free).factorize(coefficients.free)
        if solver is None:
            return cls.none(problem)
        marginal = 1 / np.where(coefficients.rough, solver.inverse().diagonal(), np.inf)
        fixed = _start(problem, found, scale) if found else None
        return cls((marginal - prior).clip(0) / scale, spreads * np.sqrt(scale), fixed)


def _finite_maximum(problem: Problem) -> SmoothedMaximum | None:
    try:
        found = maximize_smoothed(problem)
    except FitError:
        return None
    return found if found.separation is None else None


def _start(problem: Problem, found: SmoothedMaximum, dispersion: float) -> Array:
    """The fit's coefficients and constants. A constant at its limit is no place to start, and takes its guess."""
    fixed, constants = found.evaluation.expansion.fixed.copy(), problem.parameter_table.constants
    if found.criterion.dispersion is not None:
        fixed[constants] = problem.family.dispersion_predictor(dispersion)
    else:
        held = constants[~found.search.free[constants]]
        fixed[held] = problem.identified.solution[held]
    return fixed
