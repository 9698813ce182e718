"""The numbers of `lf.sample`: draws, their summaries and their checks."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.partitions import Partitions, Whole
from linkfit.design.design import Batch
from linkfit.errors import FitError, LinkfitError
from linkfit.inference.arguments import check_count
from linkfit.inference.checking.loo import Loo, smoothed
from linkfit.inference.checking.mixing import LARGEST_RHAT, LARGEST_RHAT_OF_EFFECTS, LEAST_ESS, MOST_DIVERGENT, mixing
from linkfit.inference.estimate import SampledEstimate
from linkfit.inference.estimators.methods import choose_estimator, find_method
from linkfit.inference.margins.quantities import draws_table
from linkfit.inference.predictions import simulation
from linkfit.inference.predictions.linear_predictors import LinearPredictors
from linkfit.inference.testing import hypotheses
from linkfit.inference.testing.hypotheses import Combination
from linkfit.inference.wald import tails_of
from linkfit.model.omissions import Omissions
from linkfit.model.parameter_table import Name, name_index, spelled
from linkfit.model.problem import Problem
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array
from linkfit.results.base import threaded
from linkfit.results.fit import FitResult
from linkfit.results.fitting import solve
from linkfit.results.margins import Margins
from linkfit.results.notes import Remark
from linkfit.terms.coding import INTERCEPT

_QUANTILES = {"q2.5": 0.025, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q97.5": 0.975}
_MANY_COEFFICIENTS = 0.1  # for each observation
_CHECKED_EFFECTS = 1_000  # of each grouping factor, evenly spread


@dataclass(frozen=True)
class Sampling:
    """How the draws were made."""

    sampler: str
    warmup: int
    thin: int
    priors: Sequence[tuple[str, str]]  # each parameter's name and its prior, as text
    statistics: Mapping[str, Array]  # (chains, draws) for "diverging", "acceptance_rate", "lp" and others
    prior_only: bool = False


class PosteriorResult(Margins):
    """The draws from a model's posterior, and their checks."""

    estimate: SampledEstimate

    def __init__(
        self, sampled: SampledEstimate, sampling: Sampling, nobs: float, omitted: Omissions, problem: Problem | None
    ):
        super().__init__(sampled, nobs, omitted, problem)
        self.sampling = sampling

    # Draws

    def _by_chain(self, values: Array) -> Array:
        return values.reshape(self.estimate.chains, -1, *values.shape[1:])

    @cached_property
    def _coefficients(self) -> Array:
        """(coefficients, all draws)."""
        sampled, positions = self.estimate, self.model.parameter_table.positions
        values = sampled.basis.reported(sampled.values.parameters.T)[positions]
        values[~sampled.estimated[positions]] = np.nan
        return values

    def _parameters(self) -> dict[Name, Array]:
        """All the draws of each parameter that `tidy` lists."""
        named: dict[Name, Array] = dict(zip(self.model.parameter_table.names, self._coefficients, strict=True))
        for name, draws in self._constants().items():
            if np.ndim(draws):  # a predictor, too, may be called sigma
                named[f"{name} (family)" if name in named else name] = draws
        if self.estimate.smoothness is not None:
            spreads = (each.name for curve in self.model.parameter_table.curves for each in curve.penalty.parameters)
            named |= zip(spreads, self.estimate.smoothness.T, strict=True)
        held = {each.name for each in self.model.spreads if each.fixed is not None}
        return named | {name: draws for name, draws in self.spread_draws().items() if name not in held}

    def _constants(self) -> dict[str, Any]:
        """Draws, or one number for a parameter that the user fixed."""
        return self.family.report_constants(
            list(self.estimate.values.parameters.T[self.model.parameter_table.constants])
        )

    def spread_draws(self) -> dict[Name, Array]:
        """By name, all the draws of the standard deviations and correlations of the group effects."""
        draws = (column for spreads in self.estimate.values.spreads for column in spreads.T)
        return {each.name: column for each, column in zip(self.model.spreads, draws, strict=True)}

    def _effects(self, most: int | None = None) -> dict[Name, Array]:
        """The group effects, as `herd[3]` or `Subject[308]: Days`."""
        named: dict[Name, Array] = {}
        for grouping, effects in zip(self.model.groupings, self.estimate.values.effects, strict=True):
            name, chosen = "ability" if grouping.players else grouping.name, list(enumerate(grouping.levels))
            for a, effect in enumerate(grouping.effects):
                suffix = f": {effect}" if grouping.effects != (INTERCEPT,) else ""
                step = effects[0].size // most + 1 if most else 1
                named |= {f"{name}[{level}]{suffix}": effects[:, a, i] for i, level in chosen[::step]}
        return named

    @cached_property
    def _listed(self) -> dict[Name, Array]:
        return self._parameters()

    @cached_property
    def draws(self) -> Mapping[Name, Array]:
        """By name, a read-only array of chains × draws: every parameter of `tidy`, and the group effects."""
        named = self._listed | {name: values for name, values in self._effects().items() if name not in self._listed}
        return self._read_only(named)

    def _read_only(self, named: Mapping[Name, Array]) -> dict[Name, Array]:
        shaped = {name: self._by_chain(values) for name, values in named.items()}
        for values in shaped.values():
            values.flags.writeable = False
        return shaped

    def _mixing_of(self, named: Mapping[Name, Array]) -> pd.DataFrame:
        values = np.array(list(named.values())).reshape(len(named), self.estimate.chains, -1)
        return pd.DataFrame(mixing(values), name_index(list(named)), ["rhat", "ess_bulk", "ess_tail"])

    @cached_property
    @threaded
    def _mixing(self) -> pd.DataFrame:
        """The listed parameters first, and then group effects."""
        return self._mixing_of(self._listed | self._unlisted_effects())

    def _unlisted_effects(self) -> dict[Name, Array]:
        return {name: values for name, values in self._effects(_CHECKED_EFFECTS).items() if name not in self._listed}

    def _is_logarithm(self, name: Name) -> bool:
        """Whether `exponentiate` applies to a parameter."""
        return name in self.model.parameter_table.numbers

    def tidy(self, exponentiate: bool = False) -> pd.DataFrame:
        """By parameter: `mean`, `sd`, five quantiles, `rhat`, `ess_bulk` and `ess_tail`.

        With `exponentiate`, the coefficients are summarized as odds or rate ratios.
        """
        values = np.array(list(self._listed.values()))
        if exponentiate:
            ratios = [self._is_logarithm(name) for name in self._listed]
            values[ratios] = np.exp(values[ratios])
        columns = {"mean": values.mean(axis=1), "sd": values.std(axis=1, ddof=1)}
        columns |= zip(_QUANTILES, np.quantile(np.sort(values), list(_QUANTILES.values()), axis=1), strict=True)
        columns |= {name: column.to_numpy()[: len(values)] for name, column in self._mixing.items()}
        return pd.DataFrame(columns, name_index(list(self._listed)))

    # The same names as on a fit

    @property
    def coef(self) -> pd.Series:
        """The coefficients' posterior means."""
        return pd.Series(self._coefficients.mean(axis=1), self.model.parameter_table.index, name="estimate")

    @property
    def se(self) -> pd.Series:
        """The coefficients' posterior standard deviations."""
        return pd.Series(self._coefficients.std(axis=1, ddof=1), self.model.parameter_table.index, name="se")

    def confint(self, level: float = 0.95, *, names: Sequence[Name] | str | None = None) -> pd.DataFrame:
        """Central posterior intervals (`lower`, `upper`) for the coefficients, or for those in `names`."""
        numbers = hypotheses.chosen_numbers(self.model.parameter_table, names)
        limits = np.quantile(self._coefficients[numbers], tails_of(level), axis=1)
        return pd.DataFrame(limits.T, self.model.parameter_table.index[numbers], ["lower", "upper"])

    @property
    def vcov(self) -> pd.DataFrame:
        """The coefficients' posterior covariance."""
        index = self.model.parameter_table.index
        return pd.DataFrame(np.atleast_2d(np.cov(self._coefficients)), index, index)

    @property
    def aux(self) -> dict[str, float]:
        """The posterior means of the family's own parameters, such as `theta` or `sigma`."""
        return {name: float(np.mean(values)) for name, values in self._constants().items()}

    @property
    def varcomp(self) -> pd.Series:
        """The posterior means of the standard deviations and correlations of the group effects."""
        return pd.Series(
            {name: draws.mean() for name, draws in self.spread_draws().items()}, name="estimate", dtype=float
        )

    @property
    def ranef(self) -> dict[str, pd.DataFrame]:
        """For each grouping factor, the posterior means of its effects: levels by terms."""
        return self._by_level([effects.mean(axis=0).T for effects in self.estimate.values.effects])

    @property
    def ranef_sd(self) -> dict[str, pd.DataFrame]:
        """The posterior standard deviations that go with `ranef`."""
        return self._by_level([effects.std(axis=0, ddof=1).T for effects in self.estimate.values.effects])

    def contrast(
        self, expression: Combination | Sequence[Combination], *, level: float = 0.95, exponentiate: bool = False
    ) -> Any:
        """A linear combination of parameters, such as `"a - b"`: its mean (`estimate`), sd (`se`) and interval.

        `p_positive` is the posterior probability that it is above 0. One combination gives a Series, and a list
        of them a DataFrame.
        """
        names, references = list(self.draws), hypotheses.reference_names(self.model.parameter_table)
        labels, weights, constants = hypotheses.read_combinations(expression, names, references)
        used = np.flatnonzero(weights.any(axis=1))
        values = weights[used].T @ np.array([self.draws[names[i]].ravel() for i in used]) + constants[:, None]
        table = draws_table(values, level, labels, exponentiate)
        return table if isinstance(expression, list | tuple) or len(table) > 1 else table.iloc[0]

    # Checks

    def _at_estimates(self, purpose: str) -> tuple[Array, Partitions[Batch]]:
        problem, draws = self.require_rows(purpose), self.estimate.values
        predictors = LinearPredictors.of(self.estimate, problem.rows.part)
        shifts = predictors.group_effects(draws.mean())
        design = predictors.design.shifted(
            [shifts[j][0] if j in shifts else 0.0 for j in range(len(self.family.parameters))]
        )
        return draws.parameters.mean(axis=0), Whole(Batch(design, problem.raw.part.data))

    @property
    def divergences(self) -> int:
        """How many draws came from a trajectory that diverged."""
        return int(self.sampling.statistics["diverging"].sum())

    @property
    def diverges(self) -> bool:
        """Whether more draws diverged than the checks allow."""
        return self.divergences > MOST_DIVERGENT * len(self.estimate.values.parameters)

    def _unnamed(self, name: Name) -> str:
        """A parameter for a message that a report may quote, which must not say whose effect it is."""
        return spelled(name) if name in self._listed else f"an effect of {spelled(name).partition('[')[0]}"

    def _failures(self) -> list[str]:
        table, failures = self._mixing.drop(self.aliased) if self.aliased else self._mixing, []
        rhat, ess = table["rhat"].to_numpy(), table.to_numpy()[:, 1:].min(axis=1)
        allowed = np.where([name in self._listed for name in table.index], LARGEST_RHAT, LARGEST_RHAT_OF_EFFECTS)
        if not (rhat <= allowed).all():
            at = (rhat - allowed).argmax()
            failures.append(f"R-hat is {rhat[at]:.3f} for {self._unnamed(table.index[at])}, above {allowed[at]}")
        if not (ess >= LEAST_ESS).all():
            name = self._unnamed(table.index[ess.argmin()])
            failures.append(f"the effective sample size is {ess.min():.0f} for {name}, below {LEAST_ESS}")
        if self.diverges:
            failures.append(f"{self.divergences:,} draws diverged")
        return failures

    @property
    def converged(self) -> bool:
        """Whether R-hat is at most 1.01, every effective sample size at least 400, and at most 0.1% diverged.

        The R-hat of a group effect that `tidy` does not list may reach 1.02.
        """
        return not self._failures()

    def convergence(self) -> Remark:
        """What the checks of the draws found, and what to do if they failed."""
        if not (failures := self._failures()):
            rhat, ess = self._mixing["rhat"].max(), self._mixing[["ess_bulk", "ess_tail"]].min(axis=None)
            return Remark(f"R-hat ≤ {rhat:.3f}, effective draws ≥ {ess:,.0f}, {self.divergences} divergences.")
        cure = "Use tighter priors, or a simpler model" if self.diverges else "Take more draws"
        return Remark(f"The draws may not represent the posterior: {'; '.join(failures)}.", f"{cure}.")

    def verdict(self) -> str:
        """The checks of the draws in a sentence or two."""
        return f"The checks pass: {self.convergence()}" if self.converged else str(self.convergence())

    @threaded
    def check(self, n: int = 400, seed: Any = 0, **statistics: Callable[[Array], float]) -> pd.DataFrame:
        table, problem = super().check(n, seed, **statistics), self.require_rows("check()")
        has_many = len(self.coef) > _MANY_COEFFICIENTS * self.nobs and not self.model.groupings
        # Wide priors on many small levels spread the replicates more than the data, however right the family is.
        if has_many and "zeros" in table.index and not self.sampling.prior_only:
            with suppress(FitError):
                estimator = choose_estimator(problem, find_method(self.model.spec, None), None)
                fitted = solve(FitResult, problem, estimator, lambda *_: None).check(n, seed)
                table.update(fitted.drop(list(statistics), errors="ignore"))
        return table

    check.__doc__ = Margins.check.__doc__

    def check_loo(self) -> None:
        """Refuse draws from which nothing can be cross-validated."""
        if self.sampling.prior_only:
            raise FitError("These draws are from the prior, so there is no row to leave out. Sample the posterior.")
        check_count("draws (over all chains)", len(self.estimate.values.parameters), least=25)

    def pointwise_logliks(self, purpose: str) -> Array:
        """The log-likelihood of each row, as (draws, rows)."""
        problem, draws = self.require_rows(purpose), self.estimate.values
        check_count("draws (over all chains)", len(draws.parameters), problem.data_summary.rows)
        parts = simulation.pointwise_logliks(self.estimate, draws, self.some_rows(purpose), problem.likelihood)
        return np.concatenate([values for values, _ in parts]).T

    @threaded
    def loo(self) -> Loo:
        """PSIS-LOO: `elpd`, its `se`, `p_loo`, and by row `pointwise` and `pareto_k`."""
        self.check_loo()
        problem, draws = self.require_rows("loo()"), self.estimate.values
        rows, data = problem.rows.part, problem.raw.part.data
        predictors = LinearPredictors.of(self.estimate, rows)

        def block(span: slice) -> Array:
            return smoothed(simulation.logliks(predictors, span, draws, data, problem.likelihood))

        by_row = np.concatenate(in_parallel(block, predictors.spans(len(draws.parameters))), axis=1)
        return Loo.of(by_row, np.ones(rows.count) * data[-1], rows.index)

    def to_arviz(self, log_likelihood: bool = False) -> Any:
        """The draws, sampler statistics and outcome as an ArviZ DataTree; if asked, with every row's log-likelihood."""
        try:
            import arviz_base
        except ImportError:
            raise LinkfitError("to_arviz() needs the arviz extra: pip install 'linkfit[arviz]'") from None
        posterior: dict[str, Array] = {}
        coords: dict[str, list[Any]] = {}
        dims = {}
        for grouping, effects in zip(self.model.groupings, self.estimate.values.effects, strict=True):
            stem = grouping.name.replace("/", "∕")
            posterior[f"{stem}_effects"], dims[f"{stem}_effects"] = (
                self._by_chain(effects),
                [f"{stem}_term", f"{stem}_level"],
            )
            coords |= {f"{stem}_term": list(grouping.effects), f"{stem}_level": list(grouping.levels)}
        for name, values in self._listed.items():
            variable = spelled(name).replace("/", "∕")  # a slash would make a path in a DataTree
            while variable in {"chain", "draw", *coords, *posterior}:
                variable += "_"
            posterior[variable] = self._by_chain(values)
        groups = {"posterior": posterior, "sample_stats": dict(self.sampling.statistics)}
        if self.problem is not None:
            outcome = self.require_rows("to_arviz()").raw.part.data[: self.model.outcome_columns]
            groups["observed_data"] = {
                "outcome": np.stack(outcome, axis=1) if len(outcome) > 1 else np.array(outcome[0])
            }
        if log_likelihood:
            logliks = self.pointwise_logliks("to_arviz(log_likelihood=True)")
            groups["log_likelihood"] = {"outcome": self._by_chain(logliks)}
        return arviz_base.from_dict(groups, dims=dims, coords=coords)
