"""The proximal Newton method, for several fits that share their passes over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Column
from linkfit.engines.newton import ARMIJO, LINEAR, LONGEST_LOG_STEP, Search, is_finished, rounding_error
from linkfit.engines.proximal.folds import NO_FOLD, FoldPasses, information_without
from linkfit.engines.proximal.gram import GramMetric, guessed_targets
from linkfit.engines.proximal.quadratic import Metric, Shrinkage
from linkfit.engines.proximal.rows import PredictorColumns, RowMetric
from linkfit.linalg.information import Dense
from linkfit.model.likelihood import Likelihood
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_ITERATIONS = 300
_HALVINGS = 30
_INNER = 0.1  # a proximal step's tolerance, against the fit's
_FEW_COLUMNS = 200  # up to which the information is dense, however few the rows
_SQUARE_COLUMNS = 600  # up to which it is dense if there is a row for each column
_DENSE_COLUMNS, _ROWS_PER_COLUMN = 1_500, 4  # the most for a dense information, and the rows that each then needs
_STACKED_COLUMNS = 50  # up to which the fits' steps are solved for together
_COSTLY_INFORMATION = 1e8  # rows × columns², from which the folds share the pass that sums it
_THREADED_NUMBERS = 200_000


@dataclass(frozen=True)
class FoldedRows:
    """The rows and their folds, and the roles of the parameters. The others are held where they start."""

    likelihood: Likelihood
    batch: Batch
    folds: Column
    penalized: Array
    unpenalized: Array
    logarithms: Array  # parameters whose steps are kept short
    unit: float  # as in `Search`

    @property
    def is_dense(self) -> bool:
        return forms_information(self.likelihood, self.batch.design)


def forms_information(likelihood: Likelihood, design: Design) -> bool:
    """Whether the steps are made on a dense information, rather than on the rows.

    The path of a nearly square design ends close to singular, where coordinate descent on the rows is very slow.
    """
    rows, columns = design.rows * len(likelihood.searched), design.size
    rows_per_column = 1 if columns <= _SQUARE_COLUMNS else _ROWS_PER_COLUMN
    return columns <= _DENSE_COLUMNS and (columns <= _FEW_COLUMNS or rows >= rows_per_column * columns)


def shares_information(likelihood: Likelihood, design: Design) -> bool:
    """Whether one pass sums the information of every fold. If so, the rows must be sorted by fold."""
    is_costly = design.rows * sum(matrix.panel.size for matrix in design.matrices) ** 2 > _COSTLY_INFORMATION
    return is_costly and forms_information(likelihood, design)


class ProximalNewton:
    """Fits that move from one strength to the next together. A dense information is kept while it steers well.

    Each array has a row for each fit, and a mask over those rows picks some of the fits.
    """

    def __init__(self, training: FoldedRows, left_out: Sequence[int], start: Array):
        self.training, self.left_out, design, count = training, np.array(left_out), training.batch.design, len(left_out)
        self._passes = FoldPasses(training.likelihood, training.batch, training.folds, left_out, not training.is_dense)
        self.parameters = np.tile(start, (count, 1))  # the last that were evaluated
        self.evaluations = self._passes(self.parameters)
        self.targets = self.parameters.copy()  # where the proximal steps from them lead
        self.metrics: dict[int, Metric] = {}
        self._decrements = np.full(count, np.inf)
        self._has_metric = np.zeros(count, bool)
        self._is_fresh = np.zeros(count, bool)  # the metric was summed at the present parameters
        self._has_borrowed = np.zeros(count, bool)  # at this strength, it has had the metric at another's parameters
        self._columns, self._parts, self._stack = {}, [], None
        if not training.is_dense:
            searched = training.likelihood.searched
            self._columns = {j: PredictorColumns(design.matrices[j], design.starts[j]) for j in searched}
        elif count > 1 and design.size <= _STACKED_COLUMNS:
            self._stack = np.empty((count, design.size, design.size))
        if count > 1 and shares_information(training.likelihood, design):
            edges = [0, *(np.flatnonzero(np.diff(training.folds)) + 1).tolist(), design.rows]
            self._parts = [training.batch.take(slice(*run)) for run in pairwise(edges)]

    @np.errstate(all="ignore")
    def maximize(self, shrinkage: Shrinkage, tolerance: float, exact: bool = False) -> bool:
        """Whether every fit converged, under its own penalty, to a decrement below the tolerance (in units)."""
        search = Search(self.training.penalized, self.training.unit, tolerance=tolerance, patient=True)
        pending = np.ones(len(self.left_out), bool)
        self._decrements[:], self._has_borrowed[:] = np.inf, False
        for _ in range(_ITERATIONS):
            previous = self._decrements.copy()
            self._refresh(pending & ~self._has_metric)
            self._propose(pending, shrinkage, tolerance, exact)
            slow = pending & ~self._is_fresh & ~(self._decrements < np.maximum(LINEAR * previous, tolerance))
            if slow.any():
                self._refresh(slow)
                self._propose(slow, shrinkage, tolerance, exact)
            pending &= ~is_finished(self._decrements, previous, search)
            if not pending.any():
                return True
            failed = self._line_search(pending, shrinkage)
            if (failed & (self._is_fresh | ~np.isfinite(self._decrements))).any():
                return False
            self._has_metric &= ~failed
        return False

    def fresh_metric(self, fit: int) -> Metric:
        """The metric at the fit's own parameters."""
        training = self.training
        if self._is_fresh[fit]:
            return self.metrics[fit]
        if training.is_dense:
            rows = training.likelihood, training.batch, training.folds
            self._adopt(fit, information_without(*rows, self.left_out[fit], self.parameters[fit]))
        else:
            self.metrics[fit] = RowMetric(self._columns, self.evaluations.weights[fit], self.parameters.shape[1])
        self._is_fresh[fit] = self._has_metric[fit] = True
        return self.metrics[fit]

    def _refresh(self, fits: Array) -> None:
        """Sum these fits' metrics again. The folds are so alike that one pass serves all, until it fails one."""
        if not self._parts or self._has_borrowed[fits].all():
            for fit in fits.nonzero()[0].tolist():
                self.fresh_metric(fit)
            return
        likelihood, at = self.training.likelihood, self.parameters[0]
        parts = [information_without(likelihood, part, 0.0, NO_FOLD, at).matrix for part in self._parts]
        total = np.sum(parts, axis=0)
        for fit, fold in enumerate(self.left_out):
            self._adopt(fit, Dense(total if fold == NO_FOLD else total - parts[fold]))
            self._is_fresh[fit] = fit == 0
        self._has_metric[:] = self._has_borrowed[:] = True

    def _adopt(self, fit: int, information: Dense) -> None:
        if not np.isfinite(information.matrix).all():
            raise FloatingPointError
        metric = self.metrics[fit] = GramMetric(information, self.training.unpenalized, self.training.penalized)
        if self._stack is not None:
            self._stack[fit] = metric.matrix

    def _propose(self, fits: Array, shrinkage: Shrinkage, tolerance: float, exact: bool) -> None:
        """Find these fits' targets and decrements."""
        unit, design = self.training.unit, self.training.batch.design
        starts, gradients, unsolved = self.parameters, self.evaluations.gradients, fits.nonzero()[0]
        if self._stack is not None:
            self.targets[fits], is_right = guessed_targets(
                self._stack[fits], starts[fits], gradients[fits], shrinkage.take(fits)
            )
            unsolved = unsolved[~is_right]

        def propose(fit: int) -> None:
            given = starts[fit], gradients[fit], shrinkage.take(fit)
            self.targets[fit] = self.metrics[fit].target(*given, _INNER * tolerance * unit, exact)

        if self._columns and design.rows * design.size > _THREADED_NUMBERS:
            in_parallel(propose, unsolved.tolist())
        else:
            for fit in unsolved.tolist():
                propose(fit)
        gains = np.vecdot(gradients, self.targets - starts) - shrinkage.change(starts, self.targets)
        np.copyto(self._decrements, gains / unit, where=fits)

    def _line_search(self, fits: Array, shrinkage: Shrinkage) -> Array:
        """Halve each fit's step until Armijo's condition holds, and give the fits for which it never does."""
        unit, steps, searching = self.training.unit, self.targets - self.parameters, fits.copy()
        lengths = LONGEST_LOG_STEP / abs(steps[:, self.training.logarithms]).max(axis=1, initial=LONGEST_LOG_STEP)
        slopes, (values, held_out, gradients, weights) = self._decrements * unit, self.evaluations
        for _ in range(_HALVINGS):
            # A whole step keeps the target's exact zeros.
            trials = np.where(lengths[:, None] == 1, self.targets, self.parameters + lengths[:, None] * steps)
            found = self._passes(trials := np.where(searching[:, None], trials, self.parameters))
            gains = found.values - values - shrinkage.change(self.parameters, trials)
            promised = ARMIJO * lengths * slopes - rounding_error(found.values, slopes, unit)
            moved = searching & (promised <= gains) & (gains < np.inf) & np.isfinite(found.gradients).all(axis=1)
            self.parameters[moved], gradients[moved] = trials[moved], found.gradients[moved]
            values[moved], held_out[moved] = found.values[moved], found.held_out[moved]
            self._is_fresh &= ~moved
            if self._columns:
                self._has_metric &= ~moved
                for fit in moved.nonzero()[0].tolist():
                    weights[fit] = found.weights[fit]
                    del self.metrics[fit]
            searching &= ~moved
            if not searching.any():
                break
            lengths /= 2
        return searching
