"""Look for a higher peak of a mixture's likelihood, which can have several.

Zeros can be put down to a structural cause or to a low mean, and a predictor in both parts can trade one for the
other. So the search starts again with the structural zeros absent, rare, and rising either way along each of
their predictors. On large data it does that on some of the rows, and takes only the rival peaks to all of them.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from linkfit.data.partitions import Partitions, Streamed, Whole
from linkfit.design.design import Batch
from linkfit.engines.newton import Ascent, Search, newton, objective_of
from linkfit.families.base import SATURATED
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_ROWS, _ROWS_PER_PARAMETER = 2_000, 20  # that are enough to show where the peaks lie
_RARE, _ABSENT = 0.05, 1e-9  # shares of structural zeros
_TILT = 0.88  # the share at one standard deviation along a predictor, if it were a half at the mean
_DIRECTIONS = 4
_NEAR_LIMIT = 6.0
# Log-likelihoods: a gap that tells two peaks apart, and one on some rows that all the rows might reverse.
_DISTINCT, _REVERSIBLE = 1e-3, 4.0
# If the most extreme rows happen to be zeros, a step in the zero part fits them exactly. Chance gives such a step
# up to about this much, so only a larger gain makes it the answer.
GAIN_OF_A_STEP = 3.0
_ROUGH = 1e-5  # Newton's decrement, which is enough to tell peaks apart
_RIDGE = 1e-8  # for columns that the rows at hand do not determine


class Rival(NamedTuple):
    """Another peak on some of the rows."""

    parameters: Array
    free: Array  # without the mixture's coefficients, if its share is held at 0
    lead: float  # over the peak already known


def highest_peak(problem: Problem, first: Ascent, guess: Array, search: Search) -> Ascent:
    """`first`, or the end of an ascent that gets higher."""
    objective = objective_of(problem.batches, problem.likelihood.newton_kernel)
    source = problem.batches if problem.sample is None else problem.sample.map(problem.identified.basis.batch)
    mixture, best = Mixture(problem, source), first
    least_lead = 0.0 if mixture.rows == problem.data_summary.rows else -_REVERSIBLE
    for rival in mixture.rivals(first.parameters, guess, search):
        if rival.lead > least_lead:
            found = newton(objective, rival.parameters, search)
            needed = GAIN_OF_A_STEP if mixture.runs_to_step(found) else _DISTINCT
            best = found if found.value > best.value + needed * search.unit else best
    return best


class Mixture:
    """A mixture's likelihood on enough of these rows, in memory, to stand for them all."""

    def __init__(self, problem: Problem, batches: Partitions[Batch]):
        table, predictor = problem.parameter_table, problem.family.mixing_predictor
        assert predictor is not None
        self.problem, self._predictor, self._link = problem, predictor, problem.family.parameters[predictor].link
        self.coefficients = np.zeros(table.size, bool)  # marks those of the share of structural zeros
        self.coefficients[table.positions[table.mask([b for b in table.blocks if b.predictor == predictor])]] = True
        self._batches = _some_rows(batches, max(_ROWS, _ROWS_PER_PARAMETER * table.size))
        self.rows = self._batches.reduce(Batch.count_rows)

    def rivals(self, known: Array, guess: Array, search: Search) -> Iterator[Rival]:
        """The peaks other than the one near the `known` parameters."""
        objective = objective_of(self._batches, self.problem.likelihood.newton_kernel)
        rough = replace(search, tolerance=_ROUGH, iterations=25, patient=True, finishes=False)
        heights = [newton(objective, known, rough).value]
        for start, free in self._other_starts(guess, search.free):
            found = newton(objective, start, replace(rough, free=free))
            if min(abs(found.value - height) for height in heights) > _DISTINCT * search.unit:
                heights.append(found.value)
                lead = (found.value - heights[0]) / search.unit
                if lead > GAIN_OF_A_STEP or not self.runs_to_step(found):
                    yield Rival(found.parameters, free, lead)

    def _other_starts(self, guess: Array, free: Array) -> Iterator[tuple[Array, Array]]:
        """The guess with other shares of structural zeros, and with each constant near a limit; and what to vary."""
        table, link, mixing = self.problem.parameter_table, self._link, free & self.coefficients
        slopes = np.isin(np.arange(table.size), table.positions[table.slopes])
        _, totals, gram, _ = self._batches.reduce(self.problem.normal_equations(flat=True))
        if not mixing.any() or (solver := gram.factorize(mixing) or gram.factorize(mixing, _RIDGE)) is None:
            return
        constant = solver.solve(totals)  # the coefficients that come nearest to 1 in every row
        others = np.where(mixing, 0.0, guess)
        rare = others + link.guess(_RARE) * constant
        yield others + link.guess(_ABSENT) * constant, free & ~mixing
        yield rare, free
        for direction in _directions(mixing & slopes, gram.diagonal()):
            centred = direction - constant * (direction @ totals) / self.rows
            if (variance := centred @ (gram @ centred[:, None])[:, 0] / self.rows) > 0:
                tilt = centred * (link.guess(_TILT) - link.guess(0.5)) / math.sqrt(variance)
                yield from ((rare + tilt, free), (rare - tilt, free))
        for position, parameter in table.constant_parameters.items():
            for limit in parameter.limits[:1] if free[position] else ():
                yield np.where(np.arange(table.size) == position, limit.side * _NEAR_LIMIT, guess), free

    def runs_to_step(self, ascent: Ascent) -> bool:
        return (ascent.linear or not ascent.converged) and self.is_step(ascent.parameters)

    def is_step(self, parameters: Array) -> bool:
        """Whether some rows are all but certain to be structural zeros."""
        return self._highest_log_odds(parameters) > SATURATED

    def is_absent(self, parameters: Array) -> bool:
        """Whether no row is left with any real chance of a structural zero."""
        return self._highest_log_odds(parameters) < -SATURATED

    @np.errstate(all="ignore")
    def _highest_log_odds(self, parameters: Array) -> float:
        predictors = (batch.design.predictors(parameters)[self._predictor] for batch in self._batches)
        highest = max(np.max(each, initial=-np.inf) for each in predictors)
        return float(self._link.log_mean(highest) - self._link.log_complement(highest))


def _directions(slopes: Array, squares: Array) -> Array:
    """The directions in which to tilt the share: each of a few slopes alone, or random sums of many."""
    chosen = np.flatnonzero(slopes & (squares > 0))
    few = len(chosen) <= _DIRECTIONS
    weights = np.eye(len(chosen)) if few else np.random.default_rng(0).normal(size=(_DIRECTIONS, len(chosen)))
    directions = np.zeros((len(weights), len(slopes)))
    directions[:, chosen] = weights / np.sqrt(squares[chosen])
    return directions


def _some_rows(batches: Partitions[Batch], wanted: int) -> Partitions[Batch]:
    rows = batches.reduce(Batch.count_rows)
    if rows < 2 * wanted and isinstance(batches, Whole):
        return batches
    parts = batches.reduce(partial(_thinned, 1.0 if rows < 2 * wanted else wanted / rows))
    return Whole(parts[0]) if len(parts) == 1 else Streamed(parts.__iter__)


def _thinned(share: float, batch: Batch) -> list[Batch]:
    rows = batch.design.rows
    return [batch.take(np.sort(np.random.default_rng(0).choice(rows, math.ceil(share * rows), replace=False)))]
