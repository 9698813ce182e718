"""One model fitted to each of many sets of rows together, with the numbers that each set would give alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linkfit.design.segments import Segments
from linkfit.engines.single_level.lockstep import Lockstep, Maxima
from linkfit.formula.evaluation import LARGEST, stated_reference
from linkfit.inference.estimators.single_level import MaximumLikelihood
from linkfit.inference.estimators.solution import CovarianceEstimator, Estimator, residual_degrees
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_WIDEST = 100  # columns; a wider fit spends its time on arithmetic, and gains nothing from company
_PERFECT_FIT = 1e8  # a t statistic beyond which the residuals are rounding error
_NUMBERS_AT_ONCE = 2_000_000  # in the segments' information matrices


class SetEstimates(NamedTuple):
    """The results of some sets of rows, along the first axis."""

    sets: Array
    coefficients: Array
    errors: Array
    df: Array
    nobs: Array
    aux: dict[str, Array]


def suits_lockstep(problem: Problem, estimator: Estimator) -> bool:
    """Whether each set's own fit would be plain Newton's method on these same columns, with the model's errors."""
    model, family = problem.model, problem.family
    depends_on_rows = model.states or any(stated_reference(node) == LARGEST for node in model.spec.variables.values())
    needs_checks = family.nonparallel_terms or any(constant.weak for constant in family.constants)
    may_have_several_maxima = family.formulas or family.is_robust or problem.likelihood.has_edge
    return (
        estimator == Estimator(MaximumLikelihood(), CovarianceEstimator())
        and 0 < len(problem.parameter_table.names) <= problem.parameter_table.size <= _WIDEST
        and not (depends_on_rows or needs_checks or may_have_several_maxima)
    )


def estimate_together(problem: Problem, codes: Array, count: int) -> Iterator[SetEstimates]:
    """The sets that have an ordinary maximum, some at a time. `codes` gives each of the problem's rows its set."""
    batch = problem.raw.part
    if (codes[1:] < codes[:-1]).any():
        batch = batch.take(stable_order(codes, count))
    segments = Segments(batch, np.append(0, np.bincount(codes, minlength=count).cumsum()))
    nobs = segments.sizes
    if isinstance(frequencies := problem.raw.part.frequencies, np.ndarray):
        nobs = np.bincount(codes, frequencies, count)
    lockstep, step = Lockstep(problem, segments), _NUMBERS_AT_ONCE // problem.parameter_table.size**2
    for start in range(0, count, step):
        maxima = lockstep.maximize(np.arange(start, min(start + step, count)))
        yield _with_errors(lockstep, maxima, nobs[maxima.segments])


def stable_order(codes: Array, count: int) -> Array:
    """The rows by code. NumPy sorts in linear time only if the codes are short."""
    return np.argsort(codes.astype(np.uint16) if count <= 2**16 else codes, kind="stable")


@np.errstate(all="ignore")
def _with_errors(lockstep: Lockstep, maxima: Maxima, nobs: Array) -> SetEstimates:
    """The sets' estimates and errors, without any set that is fitted perfectly."""
    problem, (sets, parameters, roots) = lockstep.problem, maxima
    family, likelihood, table = problem.family, problem.likelihood, problem.parameter_table
    covered = np.setdiff1d(lockstep.searched, table.constants) if family.classical else lockstep.searched
    if not likelihood.reuses_last_step:
        roots = lockstep.inverse_roots(likelihood.information(), maxima, covered)
    variances, df = np.zeros_like(parameters), np.full(len(sets), np.inf)
    variances[covered] = np.einsum("abl,abl->bl", roots, roots)
    if family.estimates_dispersion:
        df = residual_degrees(family, nobs, len(problem.candidates), len(table.names))
        dispersions = lockstep.segments.sums(likelihood.fit_statistics(), parameters, sets).totals[1] / df
        variances *= dispersions
        if not family.is_quasi:
            parameters[table.constants] = family.dispersion_predictor(dispersions)
    aux = family.report_constants(list(parameters[table.constants]))
    coefficients, errors = parameters[table.positions].T, np.sqrt(variances[table.positions].T)
    kept = (abs(coefficients) < _PERFECT_FIT * errors).all(axis=1)
    aux = {name: np.broadcast_to(values, len(sets))[kept] for name, values in aux.items()}
    return SetEstimates(sets[kept], coefficients[kept], errors[kept], 1.0 * df[kept], nobs[kept], aux)
