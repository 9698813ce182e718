"""What fits and posteriors share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
import pandas as pd
import scipy

from linkfit.data.labels import Label
from linkfit.data.partitions import Partitions, Whole
from linkfit.data.sources import Source, open_data
from linkfit.data.table import Table, stacked
from linkfit.design.design import Batch
from linkfit.errors import DataError, FitError, LinkfitError, check_choice
from linkfit.families.base import Family
from linkfit.inference.arguments import check_count, generator
from linkfit.inference.checking import diagnostics
from linkfit.inference.checking.variance_explained import VarianceShares, has_shares, variance_shares
from linkfit.inference.estimate import BaseEstimate, Draws
from linkfit.inference.predictions import prediction, simulation
from linkfit.inference.predictions.outcome_intervals import check_distribution, check_spread
from linkfit.inference.predictions.prediction import PredictionOptions
from linkfit.model.likelihood import likelihood_of
from linkfit.model.model import Model
from linkfit.model.omissions import Omissions
from linkfit.model.parameter_table import Name
from linkfit.model.problem import Problem
from linkfit.model.rows import Rows
from linkfit.model.specification import Roles
from linkfit.numerics.threads import using_threads
from linkfit.numerics.types import Array

Method = TypeVar("Method", bound=Callable[..., Any])


def threaded(method: Method) -> Method:
    """Run a method on as many threads as the fit was given."""

    @wraps(method)
    def run(self: "Result", *arguments: Any, **options: Any) -> Any:
        with using_threads(self.threads):
            return method(self, *arguments, **options)

    return cast(Method, run)


def refusal(message: str, error: type[LinkfitError] = FitError) -> Callable[..., NoReturn]:
    """A method that refuses with this message, for a result that lacks something which its base class has."""

    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise error(message)

    refuse.__doc__ = message
    return refuse


class Result:
    """A fitted model's numbers. One that was loaded from a file may lack its rows, and then `problem` is None."""

    # A fit and a posterior each find these in their own way.
    coef: pd.Series
    se: pd.Series
    vcov: pd.DataFrame
    tidy: Callable[..., pd.DataFrame]
    confint: Callable[..., pd.DataFrame]

    def __init__(self, estimate: BaseEstimate, nobs: float, omitted: Omissions, problem: Problem | None):
        self.estimate, self.omitted, self.problem = estimate, omitted, problem
        self.inputs: Sequence[Path] = ()  # the files read, which no output may overwrite
        self.nobs = int(nobs)
        self.threads: int | None = None

    @property
    def model(self) -> Model:
        """The family, terms and levels: all that turns rows into predictors."""
        return self.estimate.model

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self.model.spec.formula.text

    @property
    def family(self) -> Family:
        """The family, with its link and options."""
        return self.model.family

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value, or for having no exposure and no events."""
        return self.omitted.missing + self.omitted.unexposed

    @property
    def aliased(self) -> list[Name]:
        """The coefficients whose columns the earlier ones explain. They are NaN."""
        table = self.model.parameter_table
        return [table.names[i] for i in np.flatnonzero(~self.estimate.estimated[table.positions])]

    @cached_property
    @threaded
    def variance_shares(self) -> VarianceShares:
        """What `r_squared` and `icc` report."""
        return variance_shares(self.estimate, self.require_rows("R² or ICC"))

    @property
    def has_variance_shares(self) -> bool:
        """Whether they were saved, or can be found from the rows."""
        return "variance_shares" in vars(self) or (self.problem is not None and has_shares(self.family))

    @property
    def r_squared(self) -> Any:
        """The share of the variance that the model explains, on the link's scale; a posterior's mean of it.

        With group-level terms it is Nakagawa's: a Series of `marginal`, for the coefficients alone, and
        `conditional`, with the group effects too. A logit's residual variance is π² / 3.
        """
        marginal, conditional, _ = self.variance_shares
        if not self.model.groupings:
            return marginal
        return pd.Series({"marginal": marginal, "conditional": conditional}, name="r_squared")

    @property
    def icc(self) -> float:
        """The intraclass correlation: the variance of all the group effects, over that plus the residual's."""
        if not self.model.groupings:
            raise FitError("The intraclass correlation is for a model with a group-level term such as (1 | group).")
        return self.variance_shares.icc

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.formula!r}, {self.family.name}, {self.nobs:,} rows>"

    def _by_level(self, tables: Sequence[Array]) -> dict[str, pd.DataFrame]:
        """An array of levels by effects for each grouping factor, under their names."""
        pairs = zip(self.model.groupings, tables, strict=True)
        return {
            g.name: pd.DataFrame(table, pd.Index(g.levels, name=g.name), list(g.effects), copy=True)
            for g, table in pairs
        }

    def require_rows(self, purpose: str = "This") -> Problem:
        """The model with its rows, or a refusal that names the purpose if it was saved without them."""
        if self.problem is None:
            raise FitError(
                f"{purpose} needs the rows that were fitted, and this model was saved without them. "
                "Pass data= where the method takes it, or save with save(path, data=True)."
            )
        if isinstance(self.problem.rows, Whole):  # streamed rows are checked at every pass
            self.problem.rows.part.table.check_unchanged()
        return self.problem

    def _needed_columns(self, source: Source, groups: str, extra: Sequence[str] = ()) -> list[str]:
        """Those that predictions need, which the new data must have."""
        wanted = [*self.model.spec.columns(outcome=False, groups=groups == "conditional"), *extra]
        if absent := [name for name in wanted if name not in source.columns]:
            message = f"The new data have no column {absent[0]!r}, which the model needs."
            if any(absent[0] in formula.group_columns for formula in self.model.spec.formulas):
                message += " To predict without group effects, pass groups='zero' or 'average'."
            raise DataError(message)
        return wanted

    def _tables(
        self, data: Any, groups: str, extra: Sequence[str] = (), optional: Sequence[str | None] = ()
    ) -> Partitions[Table]:
        """The columns of new data that predictions need, and any of the optional ones that it has."""
        source = open_data(data, self.model.text_columns)
        wanted = self._needed_columns(source, groups, extra)
        wanted += [name for name in optional if name is not None and name in source.columns]
        return source.tables(wanted, self.model.label_columns.union(extra), every_row=True)

    def _predictions(self, data: Any, options: PredictionOptions) -> Partitions[Any]:
        predict = partial(prediction.predict, self.estimate, options)
        if data is None:
            return self.require_rows("predict() without data").rows.map(_table_of).map(partial(predict, fitted=True))
        spec = self.model.spec
        sizes = [spec.roles.weights, *spec.formula.outcome_columns] if options.interval == "prediction" else []
        return self._tables(data, options.groups, optional=sizes).map(predict)

    @threaded
    def predict(
        self,
        data: Any = None,
        type: str = "response",
        *,
        interval: str | None = None,
        level: float = 0.95,
        groups: str = "conditional",
        unknown: str = "error",
        draws: bool | int = False,
    ) -> pd.Series | pd.DataFrame:
        """One prediction for each row of `data` (by default the data fitted), NaN where a predictor is missing.

        Parameters
        ----------
        data
            Any data that `lf.fit` takes. Offsets and exposure come from it.
        type
            "response": the mean, a probability, or a column of probabilities for each category.
            "link" (for ordinal models also "latent"): the linear predictor. An ordinal model's leaves out the
            cutpoints, and has a column for each if some terms are not parallel.
        interval
            "confidence" for the mean, or "prediction" for a new outcome. The result then has the columns
            `estimate`, `lower` and `upper`, each with a column for each category if there are several.
        groups
            What stands for group effects: "conditional" (their estimates, and 0 for a new group),
            "zero", or "average" over their distribution.
        unknown
            What a factor's level that the fit never saw gives: an "error", a "missing" prediction, or that of
            the "reference" level.
        draws
            For a posterior: True for a column for each draw in place of their mean, or how many to take, evenly spaced.
        """
        return concatenated(self._predictions(data, PredictionOptions(type, interval, level, groups, unknown, draws)))

    def predict_blocks(
        self,
        data: Any = None,
        type: str = "response",
        *,
        interval: str | None = None,
        level: float = 0.95,
        groups: str = "conditional",
        unknown: str = "error",
        draws: bool | int = False,
    ) -> Iterator[pd.Series | pd.DataFrame]:
        """What `predict` gives, a block of rows at a time, for predictions that are too many to hold."""
        with using_threads(self.threads):
            blocks = iter(self._predictions(data, PredictionOptions(type, interval, level, groups, unknown, draws)))
        return self._on_own_threads(blocks)

    def _on_own_threads(self, blocks: Iterator[Any]) -> Iterator[Any]:
        """The caller's own code, between the blocks, keeps its own setting."""
        while True:
            with using_threads(self.threads):
                block = next(blocks, None)
            if block is None:
                return
            yield block

    def _at_estimates(self, purpose: str) -> tuple[Array, Partitions[Batch]]:
        """The point estimate of the parameters, and the rows with the group effects among their offsets."""
        raise NotImplementedError

    def _by_row(self, problem: Problem, parts: Iterable[Array], columns: Sequence[Label] | None, name: str) -> Any:
        """Arrays of (columns, rows) for each part of the rows, as a frame or else as a Series of this name."""
        frames = zip(problem.rows.map(_index_of), parts, strict=True)
        table = concatenated(
            [pd.DataFrame(values.T, index, columns if len(values) > 1 else [name]) for index, values in frames]
        )
        return table[name] if table.shape[1] == 1 else table

    @threaded
    def residuals(self, type: str = "deviance", *, seed: Any = 0) -> pd.Series | pd.DataFrame:
        """For the rows used: "deviance", "pearson", "response", or "quantile" (randomized, by `seed`).

        Pearson and response residuals of a categorical outcome have a column for each category.
        A posterior's are taken at the means of its coefficients and group effects.
        """
        check_choice("type", type, diagnostics.RESIDUALS)
        problem, (parameters, batches) = self.require_rows("residuals()"), self._at_estimates("residuals()")
        if type == "quantile":
            check_spread(self.estimate, "quantile residuals")
            rng = generator(seed)
            rows = ((batch.design.predictors(parameters), batch.data) for batch in batches)
            parts: Iterable[Array] = [
                diagnostics.quantile_residuals(self.family, eta, data, rng)[None] for eta, data in rows
            ]
        else:
            parts = batches.map(partial(diagnostics.by_row, problem.likelihood, type, parameters))
        return self._by_row(problem, parts, list(self.family.form.categories), type)

    def simulation_draws(self, count: int, rng: np.random.Generator) -> Draws:
        """The values of the parameters from which `count` data sets are simulated."""
        return self.estimate.draws(count, rng)

    _simulated_groups = "conditional"

    @threaded
    def simulate(self, n: int = 1, seed: Any = None, *, groups: str | None = None) -> pd.DataFrame:
        """Replicated outcomes for the rows fitted: a column for each of `n` replicates.

        Binomial counts give the successes. A fit simulates from its estimates, a posterior from its draws.
        `groups` is "new" to draw fresh group effects (a fit's default, as in R) or "conditional" to keep
        the estimated ones (a posterior's default).
        """
        problem, rng = self.require_rows("simulate()"), generator(seed)
        check_choice("groups", groups := groups or self._simulated_groups, ("new", "conditional"))
        check_count("n", n, problem.data_summary.rows * self.model.outcome_columns)
        draws = self.simulation_draws(n, rng)
        draws = simulation.with_new_groups(self.model.groupings, draws, rng) if groups == "new" else draws
        return concatenated([simulation.simulate(self.estimate, draws, rng, rows) for rows in problem.rows])

    @threaded
    def check(self, n: int = 400, seed: Any = 0, **statistics: Callable[[Array], float]) -> pd.DataFrame:
        """Set the data's dispersion and number of zeros beside those of `n` data sets simulated from the model.

        Further statistics of the outcome go by keyword, as in `check(largest=np.max)`. The columns are
        `observed`, `expected`, the replicates' central 95% (`lower`, `upper`) and a two-sided `pvalue`.
        Of more than 20,000 rows, a random 20,000 are used.
        """
        check_count("n", n, 20_000, least=20)
        return simulation.predictive_checks(self.estimate, self.some_rows("check()"), n, generator(seed), statistics)

    def some_rows(self, purpose: str = "This") -> Rows:
        """All the rows if they are in memory, and otherwise an even sample."""
        problem = self.require_rows(purpose)
        if isinstance(problem.rows, Whole):
            return problem.rows.part
        step = problem.data_summary.rows // 100_000 + 1
        frame = stacked(list(problem.rows.map(partial(_sampled_frame, step))))
        return self.model.rows(open_data(frame).table(list(frame.columns)))

    @threaded
    def log_score(self, data: Any) -> float:
        """The mean log-likelihood of held-out rows; higher is better. A posterior averages over its draws first."""
        source = open_data(data, self.model.text_columns)
        check_distribution(self.family, "log scores")
        estimate = self._estimate_for_scoring(source.columns)
        tables = source.tables(estimate.model.spec.columns(), self.model.label_columns)
        total, count = tables.reduce(partial(_log_score, estimate))
        if not count:
            raise DataError("No rows are left to score: each has a missing value or no weight.")
        return float(total / count)

    def _estimate_for_scoring(self, columns: Sequence[str]) -> BaseEstimate:
        """For held-out data with these columns. Every row counts, by whichever of the fit's weights they have."""
        spec = self.model.spec
        counts = {role: getattr(spec.roles, role) for role in ("weights", "frequencies", "sampling_weights")}
        roles = Roles(spec.roles.exposure, **{role: name for role, name in counts.items() if name in columns})
        return replace(self.estimate, model=replace(self.model, spec=replace(spec, roles=roles, subset=None)))


def concatenated(parts: Iterable[Any]) -> Any:
    """Series or frames for the blocks of some rows, as one."""
    first, *others = parts
    return pd.concat([first, *others]) if others else first


def log_mean(logliks: Array) -> Array:
    """From log-likelihoods as (draws, units), the logarithm of each unit's mean likelihood."""
    return scipy.special.logsumexp(logliks, axis=0) - np.log(len(logliks))


def _index_of(rows: Rows) -> pd.Index:
    return rows.index


def _table_of(rows: Rows) -> Table:
    return rows.table


def _sampled_frame(step: int, rows: Rows) -> pd.DataFrame:
    return rows.used_table().take(slice(None, None, step)).frame()


def _log_score(estimate: BaseEstimate, table: Table) -> Array:
    model, draws = estimate.model, estimate.draws()
    likelihood, totals = likelihood_of(model.family, model.outcome_columns, weighted=True, repeated=True), np.zeros(2)
    for logliks, counts in simulation.pointwise_logliks(estimate, draws, model.rows(table), likelihood):
        totals += counts @ log_mean(logliks.T), counts.sum()
    return totals
