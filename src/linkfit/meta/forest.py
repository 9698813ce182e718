"""The rows of a review's forest plot."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linkfit.inference.wald import critical_value
from linkfit.meta.forest_panel import Forest, ForestRow
from linkfit.meta.measures import CONTINUOUS, CORRELATION, Measure
from linkfit.meta.sections import counted, q_test
from linkfit.meta.sensitivity import MetaResult
from linkfit.meta.specification import study_table
from linkfit.meta.studies import Studies
from linkfit.meta.summary import between_subgroups, has_pooled_effect
from linkfit.numerics.types import Array
from linkfit.present.canvas import Panel, shortened
from linkfit.present.figures.estimates import interval_note, thinned
from linkfit.present.intervals import COLUMNS, of_normals
from linkfit.present.panels import Intervals
from linkfit.present.summary import p_equals
from linkfit.present.wording import Interval, rounded

MOST_STUDIES = 300  # a plot of more has no columns of text
_LONGEST_NAME = 72  # characters
_BLANK = ForestRow("blank")


def axis_of(measure: Measure) -> dict[str, Any]:
    """The `reference` line of an axis of effects on their natural scale, and whether it is `log`."""
    reference = None if measure.null is None else float(measure.natural(np.array(measure.null)))
    return {"reference": reference, "log": measure.scale == "log"}


def axis_title(measure: Measure) -> str:
    return measure.noun.capitalize() + ("" if measure.name == "SMD" else measure.direction)


def raw_intervals(studies: Studies, level: float) -> pd.DataFrame:
    """Each study alone, on the natural scale."""
    reach = critical_value(level, math.inf) * np.sqrt(studies.variances)
    return studies.measure.natural(of_normals(studies.effects, reach, studies.names))


def decimals_for(intervals: Array) -> int:
    """One number of decimals for a whole column, which shows two digits of a typical interval's width."""
    estimates, lower, upper = intervals.T
    typical = min(np.nanmedian(upper - lower), np.nanmax(abs(estimates)) or math.inf)
    return int(np.clip(1 - math.floor(math.log10(typical)), 0 if typical >= 100 else 1 if typical >= 10 else 2, 12))


def interval_text(values: Iterable[float], decimals: int) -> str:
    """Such as "0.41 [0.13, 1.26]"."""
    estimate, lower, upper = (f"{value:z.{decimals}f}".replace("-", "−") for value in values)
    return f"{estimate} [{lower}, {upper}]"


def forest(result: MetaResult, level: float = 0.95) -> list[Panel]:
    studies = result.require_studies("The 'forest' plot")
    if len(studies) <= MOST_STUDIES:
        return [_ForestLayout(result, studies, level).panel()]
    measure = studies.measure
    table, remark = thinned(raw_intervals(studies, level).dropna().sort_values("estimate"))
    totals = [result.pooled(level).iloc[:1].set_axis(["Overall"])] if has_pooled_effect(result) else []
    series = {"": pd.concat([table, *totals])}
    note = interval_note(level, "in order of their effects", remark)
    return [Intervals(series=series, totals=len(totals), xlabel=axis_title(measure), note=note, **axis_of(measure))]


@dataclass
class _ForestLayout:
    """Sets out one review."""

    result: MetaResult
    studies: Studies
    level: float

    def panel(self) -> Forest:
        measure = self.studies.measure
        arms = () if self.studies.arms is None else ("Treated", "Control") if measure.arms == 2 else ("",)
        parts = {CONTINUOUS: "mean (SD); n", CORRELATION: "n"}.get(measure.parts, "/".join(measure.parts))
        name = "SMD" if measure.name == "SMD" else measure.noun.capitalize()
        return Forest(
            rows=[*self._body(), *self._overall()],
            left=[f"{arm}\n{parts}" if arm else parts.capitalize() for arm in arms],
            right=[f"{name}\n[{100 * self.level:g}% CI]", "Weight"],
            footnotes=list(self._footnotes()),
            xlabel=axis_title(measure),
            **axis_of(measure),
        )

    @cached_property
    def _raw(self) -> Array:
        return raw_intervals(self.studies, self.level).to_numpy()

    @cached_property
    def _weights(self) -> Array:
        return np.nan_to_num(self.result.study_weights())

    @cached_property
    def _decimals(self) -> int:
        return decimals_for(self._raw)

    @cached_property
    def _fitted(self) -> Array | None:
        if self.result.review.plan.moderators is None:
            return None
        table = study_table(self.studies.with_effects())
        fitted = np.full_like(self._raw, np.nan)
        fitted[self.studies.has_effect] = self.result.linear_prediction(
            "effect", table, "confidence", self.level, "zero"
        )
        return self.studies.measure.natural(fitted)

    def _counts(self, chosen: Array | list[int], is_total: bool) -> list[str]:
        """The cells of the arms, treated first."""
        if (arms := self.studies.arms) is None:
            return []
        sums = arms[::-1][..., chosen].sum(axis=-1)
        if self.studies.measure.parts == CORRELATION:
            return [f"{n:,.0f}" for _, n in sums]
        if self.studies.measure.parts != CONTINUOUS:
            return [f"{events:,.0f}/{rounded(size, 4)}" for events, size in sums]
        return [
            f"{n:,.0f}" if is_total else f"{rounded(mean)} ({rounded(sd)}); {n:,.0f}".replace("-", "−")
            for mean, sd, n in sums
        ]

    def _row(self, kind: Any, label: str, chosen: Array | list[int], values: Array) -> ForestRow:
        weight, left = self._weights[chosen].sum(), self._counts(chosen, kind == "total")
        if np.isnan(values).any():
            return ForestRow(kind, label, left, ["not estimable", f"{weight:.1f}%" if weight else ""])
        right = [interval_text(values, self._decimals), f"{weight:.1f}%"]
        return ForestRow(kind, label, left, right, Interval(*values), weight)

    def _study_rows(self, chosen: Array) -> Iterator[ForestRow]:
        for i in np.flatnonzero(chosen).tolist():
            row = self._row("study", shortened(self.studies.names[i], _LONGEST_NAME), [i], self._raw[i])
            is_fitted = self._fitted is not None and not np.isnan(self._fitted[i]).any()
            yield row._replace(fitted=Interval(*self._fitted[i])) if is_fitted else row  # type: ignore[index]

    def _body(self) -> Iterator[ForestRow]:
        if (name := self.result.review.plan.subgroup) is None:
            yield from self._study_rows(np.ones(len(self.studies), bool))
            return
        codes = self.studies.frame["subgroup"].array.codes
        for code, (label, found) in enumerate(self.result.subgroup_details(self.level).iterrows()):
            yield ForestRow("heading", shortened(f"{name}: {label}"))
            yield from self._study_rows(codes == code)
            if found["studies"] > 1:
                pooled = self.studies.measure.natural(found[COLUMNS].to_numpy())
                yield self._row("total", "Subtotal", codes == code, pooled)
            if found["q_df"] > 0:
                spread = "" if self.result.review.plan.is_common else f"τ² = {rounded(found['tau2'], 2)}; "
                yield ForestRow("remark", f"{spread}I² = {found['i_squared']:.0%}; {q_test(found, 'q_')}")
            yield _BLANK
        if (codes < 0).any():
            yield from (ForestRow("heading", shortened(f"{name}: not given")), *self._study_rows(codes < 0), _BLANK)

    def _overall(self) -> Iterator[ForestRow]:
        review = self.result.review
        if not has_pooled_effect(self.result) or review.count == 1:
            return
        mean, new = self.result.pooled(self.level).to_numpy()
        if review.plan.subgroup is None:
            yield _BLANK
        model = "Common effect" if review.plan.is_common else "Random effects"
        yield self._row("total", f"{model} ({counted(review.count)})", np.ones(len(self.studies), bool), mean)
        if not review.plan.is_common:
            limits = interval_text(new, self._decimals).partition(" ")[2]
            yield ForestRow("prediction", "Prediction interval", right=[limits, ""], interval=Interval(*new))

    def _footnotes(self) -> Iterator[str]:
        result, plan, found = self.result, self.result.review.plan, self.result.heterogeneity()
        if found["df"]:
            name = "Heterogeneity" if plan.moderators is None else "Residual heterogeneity"
            test = q_test(found)
            yield f"{name}: τ² = {rounded(found['tau2'], 2)}; I² = {found['i_squared']:.0%}; {test}"
        if has_pooled_effect(result) and not plan.is_sampled and plan.measure.null is not None:
            row = result.tidy().loc["mean_effect"]
            letter = "z" if math.isinf(row["df"]) else f"t({row['df']:.0f})"
            yield f"Test of no effect: {letter} = {row['statistic']:.2f}, ".replace("-", "−") + p_equals(row["pvalue"])
        if plan.subgroup is not None:
            yield between_subgroups(result).removesuffix(".")
        if plan.moderators is not None:
            yield shortened(f"Grey diamonds: the mean effect at each study's {plan.moderators.text.strip()}", 110)
        if plan.is_sampled:
            yield "Pooled effects are posterior medians, with credible intervals"
