"""The proximal Newton method, for several fits that share their passes over the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Column
from linkfit.engines.newton import ARMIJO, LINEAR, LONGEST_LOG_STEP, Search, is_finished, rounding_error
from linkfit.engines.proximal.folds import NO_FOLD, FoldPasses, FoldPoint, information_without
from linkfit.engines.proximal.gram import GramMetric
from linkfit.engines.proximal.quadratic import Metric, Shrinkage
from linkfit.engines.proximal.rows import PredictorColumns, RowMetric
from linkfit.linalg.information import Dense
from linkfit.model.likelihood import Likelihood
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_ITERATIONS = 300
_HALVINGS = 30
_INNER = 0.1  # a proximal step's tolerance, against the fit's
_DENSE_COLUMNS = 1_500  # the most for a dense information
_FEW_COLUMNS = 200  # have a dense one however few the rows
_ROWS_PER_COLUMN = 4  # that a dense one needs otherwise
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
    """Whether the steps are made on a dense information, rather than on the rows."""
    rows = design.rows * len(likelihood.searched)
    return design.size <= min(_DENSE_COLUMNS, max(_FEW_COLUMNS, rows // _ROWS_PER_COLUMN))


def shares_information(likelihood: Likelihood, design: Design) -> bool:
    """Whether one pass sums the information of every fold. If so, the rows must be sorted by fold."""
    is_costly = design.rows * sum(matrix.panel.size for matrix in design.matrices) ** 2 > _COSTLY_INFORMATION
    return is_costly and forms_information(likelihood, design)


@dataclass(eq=False)
class FoldFit:
    """The state of the fit that leaves out one fold."""

    fold: int
    parameters: Array  # the last that were evaluated
    evaluation: FoldPoint
    target: Array  # where the proximal step from them leads
    curvature: Metric | None = None
    is_fresh: bool = False  # the curvature was summed at these parameters
    has_borrowed: bool = False  # at this strength, it has had the curvature at another fit's parameters
    decrement: float = math.inf

    @property
    def step(self) -> Array:
        return self.target - self.parameters

    def along(self, length: float) -> Array:
        """The parameters after this share of the step. The whole of it keeps the target's exact zeros."""
        return self.target if length == 1 else self.parameters + length * self.step


class ProximalNewton:
    """Fits that move from one strength to the next together. A dense information is kept while it steers well."""

    def __init__(self, training: FoldedRows, left_out: Sequence[int], start: Array):
        self.training, design = training, training.batch.design
        self._passes = FoldPasses(training.likelihood, training.batch, training.folds, left_out, not training.is_dense)
        found = self._passes([start] * len(left_out))
        self.fits = [FoldFit(fold, start, each, start) for fold, each in zip(left_out, found, strict=True)]
        self._columns, self._parts = {}, []
        if not training.is_dense:
            searched = training.likelihood.searched
            self._columns = {j: PredictorColumns(design.matrices[j], design.starts[j]) for j in searched}
        if len(left_out) > 1 and shares_information(training.likelihood, design):
            edges = [0, *(np.flatnonzero(np.diff(training.folds)) + 1).tolist(), design.rows]
            self._parts = [training.batch.take(slice(*run)) for run in pairwise(edges)]

    @np.errstate(all="ignore")
    def maximize(self, shrinkages: Sequence[Shrinkage], tolerance: float, exact: bool = False) -> bool:
        """Whether every fit converged, under its own penalty, to a decrement below the tolerance (in units)."""
        pending, unit = dict(zip(self.fits, shrinkages, strict=True)), self.training.unit
        search = Search(self.training.penalized, unit, tolerance=tolerance, patient=True)
        for fit in pending:
            fit.decrement, fit.has_borrowed = math.inf, False
        for _ in range(_ITERATIONS):
            previous = {fit: fit.decrement for fit in pending}
            self._refresh([fit for fit in pending if fit.curvature is None])
            self._propose(pending, tolerance, exact)
            stale = (fit for fit in pending if not fit.is_fresh)
            slow = [fit for fit in stale if not fit.decrement < max(LINEAR * previous[fit], tolerance)]
            self._refresh(slow)
            self._propose({fit: pending[fit] for fit in slow}, tolerance, exact)
            pending = {fit: pending[fit] for fit in pending if not is_finished(fit.decrement, previous[fit], search)}
            if not pending:
                return True
            for fit in self._line_search(pending):
                if fit.is_fresh or not math.isfinite(fit.decrement):
                    return False
                fit.curvature = None
        return False

    def curvature_of(self, fit: FoldFit) -> Metric:
        """The metric at the fit's own parameters."""
        training = self.training
        if fit.is_fresh and fit.curvature:
            return fit.curvature
        if training.is_dense:
            rows = training.likelihood, training.batch, training.folds
            self._adopt(fit, information_without(*rows, fit.fold, fit.parameters))
        else:
            fit.curvature = RowMetric(self._columns, fit.evaluation.weights, len(fit.parameters))
        fit.is_fresh = True
        assert fit.curvature is not None
        return fit.curvature

    def _refresh(self, fits: Sequence[FoldFit]) -> None:
        """Sum these fits' metrics again. The folds are so alike that one pass serves all, until it fails one."""
        if not self._parts or all(fit.has_borrowed for fit in fits):
            for fit in fits:
                self.curvature_of(fit)
            return
        likelihood, at = self.training.likelihood, self.fits[0].parameters
        parts = [information_without(likelihood, part, 0.0, NO_FOLD, at).matrix for part in self._parts]
        total = np.sum(parts, axis=0)
        for fit in self.fits:
            self._adopt(fit, Dense(total if fit.fold == NO_FOLD else total - parts[fit.fold]))
            fit.is_fresh, fit.has_borrowed = fit is self.fits[0], True

    def _adopt(self, fit: FoldFit, information: Dense) -> None:
        if not np.isfinite(information.matrix).all():
            raise FloatingPointError
        fit.curvature = GramMetric(information, self.training.unpenalized, self.training.penalized)

    def _propose(self, pending: dict[FoldFit, Shrinkage], tolerance: float, exact: bool) -> None:
        unit, design = self.training.unit, self.training.batch.design

        def propose(fit: FoldFit) -> None:
            assert fit.curvature is not None
            start, gradient, shrinkage = fit.parameters, fit.evaluation.gradient, pending[fit]
            fit.target = fit.curvature.target(start, gradient, shrinkage, _INNER * tolerance * unit, exact)
            fit.decrement = (float(gradient @ (fit.target - start)) - shrinkage.change(start, fit.target)) / unit

        if self._columns and design.rows * design.size > _THREADED_NUMBERS:
            in_parallel(propose, list(pending))
        else:
            for fit in pending:
                propose(fit)

    def _line_search(self, pending: dict[FoldFit, Shrinkage]) -> list[FoldFit]:
        """Halve each fit's step until Armijo's condition holds, and give the fits for which it never does."""
        unit, logarithms = self.training.unit, self.training.logarithms
        lengths = {fit: LONGEST_LOG_STEP / abs(fit.step[logarithms]).max(initial=LONGEST_LOG_STEP) for fit in pending}
        for _ in range(_HALVINGS):
            trials = [fit.along(lengths.get(fit, 0)) for fit in self.fits]
            for fit, trial, found in zip(self.fits, trials, self._passes(trials), strict=True):
                if fit not in lengths:
                    continue
                gain = found.value - fit.evaluation.value - pending[fit].change(fit.parameters, trial)
                slope = fit.decrement * unit
                promised = ARMIJO * lengths[fit] * slope - rounding_error(found.value, slope, unit)
                lengths[fit] /= 2
                if promised <= gain < math.inf and np.isfinite(found.gradient).all():
                    fit.parameters, fit.evaluation, fit.is_fresh = trial, found, False
                    fit.curvature = None if self._columns else fit.curvature
                    del lengths[fit]
            if not lengths:
                break
        return list(lengths)
