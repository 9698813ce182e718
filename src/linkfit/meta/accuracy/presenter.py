"""The plots and the report of a test's accuracy."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from linkfit.inference.wald import tail_of
from linkfit.meta.accuracy.fitting import PARTS, correct_and_totals
from linkfit.meta.accuracy.results import AccuracyResult
from linkfit.meta.accuracy.summary import small_sample
from linkfit.meta.forest import MOST_STUDIES, interval_text
from linkfit.meta.forest_panel import Forest, ForestRow
from linkfit.meta.panels import SummaryRoc
from linkfit.meta.presenter import SynthesisPresenter
from linkfit.meta.report import FAIR_SAMPLE, number_of_studies
from linkfit.meta.sections import counted
from linkfit.model.omissions import describe_omissions
from linkfit.numerics.types import Array
from linkfit.present import wording
from linkfit.present.canvas import Panel, shortened
from linkfit.present.figures.catalogue import SAMPLER_PLOTS, PlotKind, Scope
from linkfit.present.report.page import Check, Story
from linkfit.present.wording import Interval

_FINITE = Scope(lambda result: bool(np.isfinite(result.coef).all()), "a test whose mean logits are finite")
_FEW = Scope(lambda result: result.review.count <= MOST_STUDIES, f"up to {MOST_STUDIES} studies")
_POINTS = 200  # of a curve


def _in_roc_space(logits: Array) -> Array:
    """From rows of the logits of sensitivity and specificity."""
    return scipy.special.expit([-logits[1], logits[0]])


def _ellipse(centre: Array, covariance: Array, level: float) -> Array:
    angles, (values, vectors) = np.linspace(0, 2 * np.pi, _POINTS), np.linalg.eigh(covariance)
    radius = math.sqrt(scipy.special.chdtri(2, 2 * tail_of(level)))
    circle = radius * np.array([np.cos(angles), np.sin(angles)])
    return _in_roc_space(centre[:, None] + vectors * np.sqrt(np.maximum(values, 0)) @ circle)


def sroc(result: AccuracyResult, level: float = 0.95) -> list[Panel]:
    """The curve is Rutter and Gatsonis's, drawn only over the specificities that the studies had."""
    by_study, centre, between = result.studies(), result.coef.to_numpy(), result.between_studies()
    known = by_study[list(PARTS)].notna().all(axis=1).to_numpy()
    studies = np.array([1 - by_study["specificity"], by_study["sensitivity"]])[:, known]
    curve = np.empty((2, 0))
    if between[1, 1] > 0 and known.any():
        lowest, highest = scipy.special.logit(np.clip(1 - np.sort(studies[0])[[-1, 0]], 0.002, 0.998))
        specificities = np.linspace(lowest, highest, _POINTS)
        slope = math.sqrt(between[0, 0] / between[1, 1])
        curve = _in_roc_space(np.array([centre[0] - slope * (specificities - centre[1]), specificities]))
    return [
        SummaryRoc(
            studies=studies,
            sizes=correct_and_totals(result.require_studies())[1].sum(axis=0)[known],
            point=_in_roc_space(centre),
            confidence=_ellipse(centre, result.vcov.to_numpy(), level),
            prediction=_ellipse(centre, result.vcov.to_numpy() + between, level),
            curve=curve,
            xlabel="1 − specificity",
            ylabel="Sensitivity",
            note=f"{100 * level:g}% regions; areas show the studies' sizes",
        )
    ]


def forest(result: AccuracyResult, level: float = 0.95) -> list[Panel]:
    by_study, pooled, panels = result.studies(level), result.accuracy(level), []
    for part, title, correct, totals in zip(
        PARTS, ("TP/diseased", "TN/healthy"), *correct_and_totals(result.require_studies()), strict=True
    ):
        values = by_study[[part, f"{part}_lower", f"{part}_upper"]].to_numpy()
        rows = [
            _row("study", shortened(name, 30), *cells)
            for name, *cells in zip(by_study.index, correct, totals, values, strict=True)
        ]
        rows += [ForestRow("blank"), _row("total", "Summary", correct.sum(), totals.sum(), pooled.loc[part].to_numpy())]
        right = [f"{part.capitalize()}\n[{100 * level:g}% interval]"]
        panels.append(
            Forest(rows=rows, left=[title], right=right, xlabel=part.capitalize(), limits=(0, 1), plot_width=130)
        )
    return list(panels)


def _row(kind: Any, label: str, correct: float, total: float, values: Array) -> ForestRow:
    counts = [f"{correct:,.0f}/{total:,.0f}"]
    if np.isnan(values).any():
        return ForestRow(kind, label, counts, ["not estimable"])
    return ForestRow(kind, label, counts, [interval_text(values.tolist(), 2)], Interval(*values), total)


class AccuracyPresenter(SynthesisPresenter):
    """Shows a test's accuracy."""

    plots = {
        "sroc": PlotKind(
            sroc,
            "A better test lies nearer the top left corner. A new study's true accuracy may lie in the dashed region.",
            scope=_FINITE,
            needs_rows=True,
        ),
        "forest": PlotKind(
            forest,
            "Each study's own sensitivity and specificity, and those at the mean logits.",
            scope=_FEW,
            needs_rows=True,
        ),
        **SAMPLER_PLOTS,
    }

    def story(self) -> Story:
        result = self.result
        words = [
            "Each study has its own sensitivity and specificity.",
            "The two may go against each other, as they do when studies call a test positive at different thresholds.",
        ]
        symbols = [
            "true positives ~ Binomial(diseased, sensitivity)",
            "true negatives ~ Binomial(healthy, specificity)",
            "their logits ~ Normal((logit_sensitivity, logit_specificity), Σ), for each study",
        ]
        title = f"Accuracy of a test in {counted(result.review.count)}"
        words += describe_omissions(result.omitted)
        return Story(title, "Bivariate model", words, symbols, FAIR_SAMPLE, list(self._sentences()))

    def _sentences(self) -> Iterator[str]:
        found = {name: Interval(*values) for name, *values in self.result.accuracy().itertuples()}
        finds, clears = (wording.with_bounds(found[part].times(100), "%") for part in PARTS)
        yield f"In a typical study the test finds {finds} of those who have the disease."
        yield f"It clears {clears} of those who do not."
        for outcome in ("positive", "negative"):
            ratio = wording.with_bounds(found[f"lr_{outcome}"])
            yield f"A {outcome} result multiplies the odds of the disease by {ratio}."

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        yield from super().checks(kinds)
        yield from number_of_studies(small_sample(self.result))
