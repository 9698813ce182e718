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
from linkfit.inference.forecast import Forecast
from linkfit.meta.studies import Studies, raw_estimates
from linkfit.model.census import describe_omissions
from linkfit.model.layout import Name
from linkfit.model.problem import Problem
from linkfit.model.rows import Omissions
from linkfit.numerics.types import Array
from linkfit.present import summaries, wording
from linkfit.present.summary import Section, Summary, number
from linkfit.results.base import Result, threaded
from linkfit.results.fit import Fit, exponentiated
from linkfit.results.posterior import Posterior, Sampling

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
        values = Forecast.of(findings, model.rows(_asking(part, _by_study(problem)), outcome=False)).eta(draws)[0]
        named |= {f"{part}[{study}]": own for study, own in zip(model.groupings[0].levels, values.T, strict=True)}
    mean = findings.basis.reported(draws.parameters.T)[model.layout.positions[model.layout.find("mean_effect")]]
    return {"new_effect": mean + np.linalg.norm(draws.roots[0][:, -1], axis=1) * rng.standard_normal(len(mean))} | named


class Meta(Result):
    """What the fit and the posterior of a meta-analysis share. `nobs` counts the model's rows: arms, or studies."""

    def __init__(self, *parts: Any, studies: Studies):
        """`parts` are those of a fit or of a posterior."""
        super().__init__(*parts)
        self._studies = studies

    def _predictions(self, data: Any, kind: str, interval: str | None, level: float, groups: str) -> Partitions[Any]:
        """The effect in each study or, for new data, the mean effect at their moderators."""
        check_choice("type", kind, ("response", "link"))
        check_choice("groups", groups, ("conditional", "zero", "average"))
        if interval == "prediction":
            raise FitError("For the effect in a study yet to be run, see new_effect in a posterior's tidy().")
        if data is None:
            table = _by_study(self._rows_for("predict() without data"))
        else:
            table, groups = open_data(data).table(self._studies.moderators), "zero"
        return Whole(prediction.predict(self._findings, _asking("effect", table), "link", interval, level, groups))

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
        model = "bivariate" if self._studies.bivariate else "normal"
        return f"<{type(self).__name__} of {len(self._model.groupings[0].levels):,} studies, {model} model>"

    def _reaches_zero(self) -> bool:
        """Whether moderators of 0, at which the means are given, lie among the studies'."""
        if self._problem is None:
            return True
        numbers = _by_study(self._problem).frame()[list(self._studies.moderators)].select_dtypes("number")
        return bool(((numbers.min() <= 0) & (numbers.max() >= 0)).all())

    def _shrunken(self, level: float) -> pd.DataFrame:
        return pd.DataFrame(self.predict(interval="confidence", level=level))

    def _shrunken_levels(self) -> Array:
        table = _asking("level", _by_study(self._rows_for("A study's level")))
        return prediction.predict(self._findings, table, "link", None, 0.95, "conditional").to_numpy()

    def studies(self, level: float = 0.95) -> pd.DataFrame:
        """By study: the `raw` effect and its `raw_se`, and the shrunken `estimate`, `lower` and `upper`."""
        raw = raw_estimates(self._rows_for("studies()"), self._studies)
        return pd.concat(
            [raw[["effect", "se"]].set_axis(["raw", "raw_se"], axis=1), self._shrunken(level).set_axis(raw.index)],
            axis=1,
        )

    def _check_odds(self) -> None:
        if not self._studies.from_counts:
            raise FitError("Ready-made effects are on a scale of their own. If they are logarithms, use numpy.exp.")

    def _heading(self, method: str) -> Section:
        studies = self._studies
        model = "bivariate, with binomial arms" if studies.bivariate else "normal approximation"
        effect = "log odds ratio, treated against control" if studies.from_counts else "as given"
        count = len(self._model.groupings[0].levels)
        return Section(lines=[f"Meta-analysis of {count} studies: {model}", f"Effect: {effect}", f"Method: {method}"])

    def _reading(self) -> list[str]:
        lines = describe_omissions(self._omitted)
        if count := self._studies.corrected:
            lines.append(
                f"0.5 was added to the four cells of {count} {'study' if count == 1 else 'studies'} with a zero."
            )
        if self._studies.moderators:
            references = "".join(f", {name} = {level!r}" for name, level in self._model.references().items())
            lines.append(f"The means and any new effect are for moderators of 0{references}.")
        return lines


class MetaFit(Meta, Fit):
    """A meta-analysis by maximum likelihood. `coef` has the means, and `varcomp` the spreads."""

    @property
    def varcomp(self) -> pd.Series:
        """`sd_effect` and, in the bivariate model, `sd_level` and `correlation`."""
        return super().varcomp.rename(index=SPREADS)

    @property
    def i_squared(self) -> float:
        """The share of a typical study's variance that lies between studies."""
        return float(self._studies.i_squared(self.varcomp["sd_effect"]))

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The mean effect as an odds ratio: `estimate`, `lower`, `upper`."""
        self._check_odds()
        return exponentiated(self.tidy(level=level)).loc[["mean_effect"], ["estimate", "lower", "upper"]]

    @threaded
    def summary(self) -> Summary:
        """The means, the spreads and I²."""
        heading, measures = self._heading(summaries.method_of(self)), Section(lines=summaries.measures(self))
        lines = [f"I²: {self.i_squared:.0%}", *self._reading(), *self._remarks]
        return Summary([heading, *summaries.estimates(self), measures, Section(lines=lines)])


class MetaPosterior(Meta, Posterior):
    """The posterior of a meta-analysis. Its parameters are listed in `lf.meta_analysis`."""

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
        self._derived = derived

    def _spreads(self) -> dict[Name, Array]:
        return {SPREADS.get(str(name), name): draws for name, draws in super()._spreads().items()}

    def _parameters(self) -> dict[Name, Array]:
        named = super()._parameters()
        if not self._studies.bivariate:
            named["I2"] = self._studies.i_squared(named["sd_effect"])
        return named | dict(self._derived)

    def _is_logarithm(self, name: Name) -> bool:
        return name in self._derived or super()._is_logarithm(name)

    def _effects(self, most: int | None = None) -> dict[Name, Array]:
        return {}

    @property
    def i_squared(self) -> float:
        """The posterior median of the share of a typical study's variance that lies between studies."""
        return float(np.median(self._studies.i_squared(self.draws["sd_effect"])))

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

    def summary(self) -> Summary:
        """The means and spreads, odds ratios, the chance of benefit, the priors and the checks."""
        table = self.tidy()
        mean, new = map(wording.chance, self.probability_of_benefit())
        lines = [f"Probability of an effect below 0: {mean} on average, {new} in a new study."]
        if self._studies.from_counts:
            for words, (middle, low, high) in zip(
                ("Mean", "A new study's"), self.odds_ratios().to_numpy(), strict=True
            ):
                lines.append(
                    f"{words} odds ratio: {number(middle, 3)}, 95% interval {number(low, 3)} to {number(high, 3)}."
                )
        overall = table.drop([name for name in self._derived if name != "new_effect"])
        return Summary(
            [
                self._heading(self._method()),
                Section("Posterior", self._table(overall), ["Each study's values are in studies() and tidy()."]),
                Section(lines=lines),
                self._prior_section(),
                Section(lines=[*self._reading(), self._verdict()]),
            ]
        )
