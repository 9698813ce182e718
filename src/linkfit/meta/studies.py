"""The table of a review's studies, one to a row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.labels import Label
from linkfit.data.sources import Source
from linkfit.data.table import Table
from linkfit.errors import DataError, OptionError
from linkfit.meta.measures import MEASURES, READY_MADE, Measure
from linkfit.meta.plan import AnalysisPlan
from linkfit.meta.reading import StudyRows, categories, check_arm, label_index
from linkfit.meta.tables_2x2 import peto_effects
from linkfit.model.omissions import Omissions
from linkfit.numerics.types import Array

_MODERATOR = "moderator "  # starts the name of such a column, so that none can clash with the others


class EffectColumns(NamedTuple):
    """The user's names for the columns from which the effects come."""

    control: Sequence[str] | None
    treated: Sequence[str] | None
    estimate: str | None
    se: str | None
    variance: str | None

    def measure(self, name: str | None) -> Measure:
        """The measure of this name, once it is known to suit the columns. Ready-made effects may have none."""
        if self.estimate is not None or self.se is not None or self.variance is not None:
            if self.estimate is None or (self.se is None) == (self.variance is None) or self.control or self.treated:
                raise OptionError("Give either control= and treated=, or estimate= with one of se= and variance=.")
            return READY_MADE if name is None else MEASURES[name]
        measure = MEASURES[name or "OR"]
        advice = (
            f"That is for measure={measure.name!r}. For (mean, sd, n) use measure='MD' or 'SMD', and for treated= "
            "alone measure='proportion', 'rate' or 'correlation'."
        )
        if measure.arms == 1 and self.control is not None:
            raise OptionError(f"measure={measure.name!r} is of one arm, which goes in treated=. Leave out control=.")
        for option in ("control", "treated")[-measure.arms :]:
            check_arm(option, getattr(self, option), measure.parts, advice=advice)
        return measure

    @property
    def arms(self) -> list[Sequence[str]]:
        return [arm for arm in (self.control, self.treated) if arm is not None]

    def names(self) -> list[str]:
        singles = (self.estimate, self.se, self.variance)
        return [*(name for arm in self.arms for name in arm), *(name for name in singles if name is not None)]


@dataclass(frozen=True)
class Studies:
    """A frame with the labels of the user's rows.

    It has the names in `study`, and `effect` and `variance`, which are NaN for a study that says nothing of a ratio.
    It may have the arms' columns, `subgroup`, `cluster`, the moderators, and `filled` to mark imputed studies.
    """

    measure: Measure
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def names(self) -> pd.Index:
        return label_index(self.frame["study"].tolist(), "study")

    @property
    def effects(self) -> Array:
        return self.frame["effect"].to_numpy()

    @property
    def variances(self) -> Array:
        return self.frame["variance"].to_numpy()

    @property
    def has_effect(self) -> Array:
        return ~np.isnan(self.effects)

    @property
    def arms(self) -> Array | None:
        """(arms, parts, studies), unless the effects came ready-made."""
        names = arm_columns(self.measure)
        if not names or names[0] not in self.frame:
            return None
        return np.array([self.frame[name].to_numpy() for name in names]).reshape(self.measure.arms, -1, len(self))

    @property
    def filled(self) -> Array:
        return self.frame["filled"].to_numpy() > 0 if "filled" in self.frame else np.zeros(len(self), bool)

    @property
    def moderators(self) -> dict[str, pd.Series]:
        """Their columns, by the user's names."""
        names = [name.removeprefix(_MODERATOR) for name in self.frame.columns if name.startswith(_MODERATOR)]
        return {name: self.frame[_MODERATOR + name].rename(name) for name in names}

    def take(self, chosen: Array) -> "Studies":
        """Some of the studies, by a mask."""
        return self if chosen.all() else Studies(self.measure, self.frame[chosen])

    def with_effects(self) -> "Studies":
        """All but those that say nothing of a ratio."""
        return self.take(self.has_effect)

    def with_filled(self, effects: Array, mirrored: Array) -> "Studies":
        """The studies that have an effect, and new ones with the variances of those at these positions among them."""
        real = self.frame.loc[self.has_effect, ["study", "effect", "variance"]]
        names = distinct_names([*real["study"], *(f"Filled {number + 1}" for number in range(len(effects)))])
        frame = pd.concat([real.assign(filled=0), real.iloc[mirrored].assign(effect=effects, filled=1)])
        return Studies(self.measure, frame.reset_index(drop=True).assign(study=label_index(names)))

    @classmethod
    def of(cls, measure: Measure, names: Sequence[Label], columns: dict[str, Any], moderators: Table) -> "Studies":
        """The rows take their labels from the table of moderators, which may have no column."""
        columns = columns | {_MODERATOR + name: values.array for name, values in moderators.series.items()}
        return cls(measure, pd.DataFrame({"study": label_index(names).array} | columns, moderators.index))


def arm_columns(measure: Measure) -> list[str]:
    """Such as "control events", in the order of the array of arms."""
    return [f"{arm} {part}" for arm in ("control", "treated")[2 - measure.arms :] for part in measure.parts]


def columns_of_arms(measure: Measure, arms: Array, method: str) -> dict[str, Array]:
    """The arms' columns, and the effects that they give."""
    effects, variances = peto_effects(arms) if method == "peto" else measure.effects(arms)
    parts = zip(arm_columns(measure), arms.reshape(-1, arms.shape[-1]), strict=True)
    return {"effect": effects, "variance": variances, **dict(parts)}


def read_studies(
    source: Source, columns: EffectColumns, study: str | None, plan: AnalysisPlan
) -> tuple[Studies, Omissions]:
    """A study with a missing value is left out whole. One with no subgroup still counts in the overall result."""
    moderators = [] if plan.moderators is None else list(plan.moderators.predictor_columns)
    cluster, subgroup = ([name] if name else [] for name in (plan.cluster, plan.subgroup))
    labels = [*cluster, *subgroup, *plan.label_columns]
    rows = StudyRows.read(source, study, [*columns.names(), *moderators, *cluster], labels, optional=subgroup)
    if plan.cluster is None:
        rows.check_listed_once("Give each its own name or, if one study has several effects, pass cluster=.")
    if columns.estimate is None:
        arms = np.array([rows.arm(arm, plan.measure.parts) for arm in columns.arms])
        values = columns_of_arms(plan.measure, arms, plan.method)
    elif columns.variance is not None:
        values = {"effect": rows.numbers(columns.estimate), "variance": rows.positive(columns.variance, "The variance")}
    else:
        errors = rows.positive(str(columns.se), "The standard error")
        values = {"effect": rows.numbers(columns.estimate), "variance": errors**2}
    with np.errstate(over="ignore", divide="ignore"):
        is_extreme = np.isinf(values["variance"] ** 2 + values["variance"] ** -2.0 + values["effect"] ** 4)
    rows.require(
        ~is_extreme, values["effect"], "An effect and its error must be of a size to compute with", "Rescale them."
    )
    if np.isnan(values["effect"]).all():
        raise DataError(
            f"Each study has no events, or only events, in both arms, so there is no {plan.measure.noun} to estimate. "
            "For binomial arms, measure='RD' gives a difference."
        )
    named = {"cluster": plan.cluster, "subgroup": plan.subgroup}
    values |= {role: categories(rows.table, name) for role, name in named.items() if name is not None}
    series = Table({name: rows.table.series[name] for name in moderators}, rows.table.index)
    return Studies.of(plan.measure, distinct_names(rows.names), values, series), rows.omitted


def distinct_names(names: Sequence[Label]) -> list[Label]:
    """The effects of a study that has several become "Smith (1)" and "Smith (2)"."""
    totals, seen, distinct = Counter(names), Counter[Label](), []
    for name in names:
        label = name
        while totals[name] > 1 and label in totals:
            seen[name] += 1
            label = f"{name} ({seen[name]})"
        distinct.append(label)
    return distinct
