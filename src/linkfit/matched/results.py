"""What a result with `strata(set)` does otherwise than one of independent rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.partitions import Partitions, Whole
from linkfit.data.sources import open_data
from linkfit.design.design import Batch
from linkfit.design.sets import SetBatch
from linkfit.errors import DataError, FitError
from linkfit.fitted import Presentable
from linkfit.inference.arguments import check_count, generator
from linkfit.inference.estimate import BaseEstimate, Draws
from linkfit.inference.predictions.prediction import PredictionOptions
from linkfit.matched import shares
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array
from linkfit.results.base import concatenated, log_mean, refusal, threaded


class Matched(Presentable):
    """What fits and posteriors of matched sets share. The set, and not the row, is the independent observation."""

    def __init__(self, *parts: Any, set_counts: tuple[int, int] | None = None):
        """`parts` are those of a fit or of a posterior. `set_counts` are all the sets, and those with both outcomes."""
        super().__init__(*parts)
        self.set_counts = set_counts or tuple(self.require_rows().raw.reduce(_count_sets).tolist())
        if not self.set_counts[1]:
            columns = ", ".join(self.model.spec.formula.set_columns)
            raise DataError(
                f"Each of the {self.set_counts[0]:,} sets of strata({columns}) has all events or none, so there is "
                "nothing to compare. Name the column that a case shares with its controls, or a choice's alternatives."
            )

    def _predictions(self, data: Any, options: PredictionOptions) -> Partitions[Any]:
        predict = partial(shares.predict, self.estimate, options)
        if data is None:
            return self.require_rows("predict() without data").rows.map(lambda rows: predict(rows.table, fitted=True))
        source = open_data(data, self.model.text_columns)
        wanted = self._needed_columns(source, options.groups)
        return Whole(predict(source.table(wanted, self.model.label_columns, every_row=True)))

    @threaded
    def log_score(self, data: Any) -> float:
        """The mean conditional log-likelihood of the held-out sets that have both outcomes; higher is better."""
        source = open_data(data, self.model.text_columns)
        estimate = self._estimate_for_scoring(source.columns)
        rows = estimate.model.rows(source.table(estimate.model.spec.columns(), self.model.label_columns))
        logliks, batch = set_logliks(estimate, rows, self.estimate.draws())
        if not (weights := batch.set_weights * batch.sets.informative).any():
            raise DataError("No set is left to score: each has all events or none.")
        return float(np.average(log_mean(logliks), weights=weights))

    @threaded
    def simulate(self, n: int = 1, seed: Any = None, *, groups: str | None = None) -> pd.DataFrame:
        """Replicated outcomes, a column for each of `n`, in which every set keeps its number of events."""
        problem, rng = self.require_rows("simulate()"), generator(seed)
        check_count("n", n, problem.data_summary.rows)
        draws, frames = self.simulation_draws(n, rng), []
        for rows in problem.rows:
            batch = set_batch(self.estimate, rows)
            outcomes = [
                _drawn(batch, eta, rng) for block in shares.predictors(self.estimate, rows, draws) for eta in block
            ]
            frames.append(pd.DataFrame(np.array(outcomes, int).T, rows.index))
        return concatenated(frames)

    check = refusal("Each set's number of events is given, so there is no dispersion to check. See simulate().")

    def residuals(self, type: str = "deviance", *, seed: Any = 0) -> pd.Series | pd.DataFrame:
        """Each row's outcome against its chance given its set's total: "deviance", "pearson" or "response"."""
        if type == "quantile":
            raise FitError("Rows in a set are not independent, so they have no quantile residuals. Use 'pearson'.")
        return super().residuals(type, seed=seed)


def set_logliks(estimate: BaseEstimate, rows: Rows, draws: Draws) -> tuple[Array, SetBatch]:
    """Each set's conditional log-likelihood as (draws, sets), and the rows in their sets."""
    batch, blocks = set_batch(estimate, rows), shares.predictors(estimate, rows, draws)
    return np.array([batch.conditioned(eta).logliks for block in blocks for eta in block]), batch


def set_batch(estimate: BaseEstimate, rows: Rows) -> SetBatch:
    """The rows' design and outcome, arranged in their sets."""
    batch = estimate.model.batch(rows)
    assert isinstance(batch, SetBatch)
    return batch


def _count_sets(batch: Batch) -> Array:
    assert isinstance(batch, SetBatch)
    copies = batch.sets.of_first_rows(batch.frequencies)
    return np.array([copies.sum(), copies @ batch.sets.informative], np.int64)


def _drawn(batch: SetBatch, eta: Array, rng: np.random.Generator) -> Array:
    """Outcomes with each set's total.

    One event goes to the largest predictor plus Gumbel noise. Several are drawn independently until they add up.
    """
    sets = batch.sets
    noisy = eta + rng.gumbel(size=len(eta))
    is_single = np.repeat(sets.informative & (sets.counts == 1), sets.sizes)
    outcomes = np.where(is_single, (noisy == sets.for_each_row(np.maximum, noisy))[sets.order], sets.events)
    chances, pending = batch.conditioned(eta).unconditional, sets.informative & (sets.counts > 1)
    while pending.any():
        rows = np.repeat(pending, sets.sizes)
        outcomes[rows] = rng.random(np.count_nonzero(rows)) < chances[rows]
        pending &= np.add.reduceat(outcomes, sets.starts[:-1]) != sets.counts
    return sets.by_row(outcomes)
