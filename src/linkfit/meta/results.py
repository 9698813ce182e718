"""The results of `lf.meta_analysis`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.partitions import Partitions, Whole
from linkfit.data.sources import open_data
from linkfit.data.table import Table
from linkfit.errors import FitError, check_choice
from linkfit.inference import prediction
from linkfit.inference.estimate import Findings, Sampled, tail_of
from linkfit.inference.linear_predictors import LinearPredictors
from linkfit.inference.prediction import PredictionOptions
from linkfit.inference.wald import exponentiated
from linkfit.meta.studies import Studies, raw_estimates
from linkfit.model.parameter_table import Name
from linkfit.model.problem import Problem
from linkfit.model.rows import Omissions
from linkfit.numerics.types import Array
from linkfit.results.base import Result
from linkfit.results.fit import FitResult
from linkfit.results.posterior import PosteriorResult, Sampling

SPREADS = {"sd(study: level)": "sd_level", "sd(study: effect)": "sd_effect", "cor(study: level, effect)": "correlation"}


def _asking(part: str, table: Table) -> Table:
    """These studies' rows, coded so that the linear predictor is their "level" or their "effect"."""
    names = ("level", "effect", "mean_level", "mean_effect")
    own = {name: pd.Series(float(name.endswith(part)), table.index) for name in names}
    return Table({**table.series, **own}, table.index, locate=table.locate)


def _by_study(problem: Problem) -> Table:
    return next(iter(problem.rows)).table.take(slice(len(problem.model.groupings[0].levels)))


def study_draws(findings: Findings, problem: Problem, studies: Studies, rng: np.random.Generator) -> dict[str, Array]:
    """All the draws of each study's level and effect, moderators included, and of the effect in a new study."""
    model, draws = findings.model, findings.draws()
    named: dict[str, Array] = {}
    for part in ("level", "effect") if studies.bivariate else ("effect",):
        values = LinearPredictors.of(findings, model.rows(_asking(part, _by_study(problem)), outcome=False)).eta(draws)[
            0
        ]
        named |= {f"{part}[{study}]": own for study, own in zip(model.groupings[0].levels, values.T, strict=True)}
    mean = findings.basis.reported(draws.parameters.T)[
        model.parameter_table.positions[model.parameter_table.find("mean_effect")]
    ]
    return {"new_effect": mean + np.linalg.norm(draws.roots[0][:, -1], axis=1) * rng.standard_normal(len(mean))} | named


class Meta(Result):
    """What the fit and the posterior of a meta-analysis share. `nobs` counts the model's rows: arms, or studies."""

    def __init__(self, *parts: Any, studies: Studies):
        """`parts` are those of a fit or of a posterior."""
        super().__init__(*parts)
        self.review = studies

    def _predictions(self, data: Any, options: PredictionOptions) -> Partitions[Any]:
        """The effect in each study or, for new data, the mean effect at their moderators."""
        check_choice("type", options.kind, ("response", "link"))
        if options.interval == "prediction":
            raise FitError("For the effect in a study yet to be run, see new_effect in a posterior's tidy().")
        if data is None:
            table = _by_study(self.require_rows("predict() without data"))
        else:
            table, options = open_data(data).table(self.review.moderators), replace(options, groups="zero")
        return Whole(prediction.predict(self.findings, replace(options, kind="link"), _asking("effect", table)))

    def marginal_effects(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        """Not for a meta-analysis: see `studies`, `odds_ratios` and `predict`."""
        raise FitError("A meta-analysis's effects are its parameters. See studies(), odds_ratios() and predict().")

    def log_score(self, data: Any) -> float:
        """Not for a meta-analysis."""
        raise FitError(
            "A meta-analysis has no log score, since a held-out study has an effect of its own that was not estimated. "
            "To judge a new study, set its effect beside new_effect in a posterior's tidy()."
        )

    def __repr__(self) -> str:
        model = "bivariate" if self.review.bivariate else "normal"
        return f"<{type(self).__name__} of {len(self.model.groupings[0].levels):,} studies, {model} model>"

    def reaches_zero(self) -> bool:
        """Whether moderators of 0, at which the means are given, lie among the studies'."""
        if self.problem is None:
            return True
        numbers = _by_study(self.problem).frame()[list(self.review.moderators)].select_dtypes("number")
        return bool(((numbers.min() <= 0) & (numbers.max() >= 0)).all())

    def _shrunken(self, level: float) -> pd.DataFrame:
        return pd.DataFrame(self.predict(interval="confidence", level=level))

    def shrunken_levels(self) -> Array:
        """Each study's estimated level: the mean log odds of its two arms."""
        table = _asking("level", _by_study(self.require_rows("A study's level")))
        return prediction.predict(self.findings, PredictionOptions("link"), table).to_numpy()

    def studies(self, level: float = 0.95) -> pd.DataFrame:
        """By study: the `raw` effect and its `raw_se`, and the shrunken `estimate`, `lower` and `upper`."""
        raw = raw_estimates(self.require_rows("studies()"), self.review)
        return pd.concat(
            [raw[["effect", "se"]].set_axis(["raw", "raw_se"], axis=1), self._shrunken(level).set_axis(raw.index)],
            axis=1,
        )

    def _check_odds(self) -> None:
        if not self.review.from_counts:
            raise FitError("Ready-made effects are on a scale of their own. If they are logarithms, use numpy.exp.")


class MetaFitResult(Meta, FitResult):
    """The numbers of a meta-analysis by maximum likelihood."""

    @property
    def varcomp(self) -> pd.Series:
        """`sd_effect` and, in the bivariate model, `sd_level` and `correlation`."""
        return super().varcomp.rename(index=SPREADS)

    @property
    def i_squared(self) -> float:
        """The share of a typical study's variance that lies between studies."""
        return float(self.review.i_squared(self.varcomp["sd_effect"]))

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The mean effect as an odds ratio: `estimate`, `lower`, `upper`."""
        self._check_odds()
        return exponentiated(self.tidy(level=level)).loc[["mean_effect"], ["estimate", "lower", "upper"]]


class MetaPosteriorResult(Meta, PosteriorResult):
    """The draws of a meta-analysis."""

    def __init__(
        self,
        sampled: Sampled,
        sampling: Sampling,
        nobs: float,
        omitted: Omissions,
        problem: Problem | None,
        *,
        studies: Studies,
        derived: Mapping[str, Array],
    ):
        """`derived` is what `study_draws` gives."""
        priors = [(SPREADS.get(name, name), prior) for name, prior in sampling.priors]
        super().__init__(sampled, replace(sampling, priors=priors), nobs, omitted, problem, studies=studies)
        self.derived = derived

    def spread_draws(self) -> dict[Name, Array]:
        """By name, all the draws of the spreads between studies."""
        return {SPREADS.get(str(name), name): draws for name, draws in super().spread_draws().items()}

    def _parameters(self) -> dict[Name, Array]:
        named = super()._parameters()
        if not self.review.bivariate:
            named["I2"] = self.review.i_squared(named["sd_effect"])
        return named | dict(self.derived)

    def _is_logarithm(self, name: Name) -> bool:
        return name in self.derived or super()._is_logarithm(name)

    def _effects(self, most: int | None = None) -> dict[Name, Array]:
        return {}

    @property
    def i_squared(self) -> float:
        """The posterior median of the share of a typical study's variance that lies between studies."""
        return float(np.median(self.review.i_squared(self.draws["sd_effect"])))

    def probability_of_benefit(self, lower_is_better: bool = True) -> pd.Series:
        """That `mean_effect`, and `new_effect`, favour treatment. By default the events are bad, such as deaths."""
        sign = -1 if lower_is_better else 1
        return pd.Series({name: (sign * self.draws[name] > 0).mean() for name in ("mean_effect", "new_effect")})

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The mean effect and a new study's as odds ratios: the median (`estimate`), `lower`, `upper`."""
        self._check_odds()
        names, tail = ["mean_effect", "new_effect"], tail_of(level)
        table = [np.exp(np.quantile(self.draws[name], [0.5, tail, 1 - tail])) for name in names]
        return pd.DataFrame(table, names, ["estimate", "lower", "upper"])
