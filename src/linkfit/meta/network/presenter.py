"""The plots and the report of a network."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from linkfit.meta.forest import axis_of, decimals_for, interval_text
from linkfit.meta.forest_panel import Forest, ForestRow
from linkfit.meta.network.arms import comparison_counts, treatment_codes
from linkfit.meta.network.results import NetworkResult
from linkfit.meta.network.summary import against_reference, small_sample, study_notes
from linkfit.meta.panels import NetworkGraph
from linkfit.meta.presenter import SynthesisPresenter
from linkfit.meta.report import FAIR_SAMPLE, heterogeneity_check, number_of_studies
from linkfit.meta.sections import counted
from linkfit.model.omissions import describe_omissions
from linkfit.present import wording
from linkfit.present.canvas import Panel, shortened
from linkfit.present.figures.catalogue import SAMPLER_PLOTS, PlotKind
from linkfit.present.intervals import COLUMNS
from linkfit.present.report.page import Check, Page, Story
from linkfit.present.summary import Section, number_table, p_equals
from linkfit.present.wording import Interval

_MOST_SPLITS = 40  # comparisons that a report refits
_WIDEST_LEAGUE = 12  # treatments in a report's league table


def network(result: NetworkResult) -> list[Panel]:
    arms, treatments = result.require_studies(), result.treatments
    part = result.review.plan.measure.parts[-1]
    sizes = pd.Series(np.bincount(treatment_codes(arms, treatments), arms[part]), treatments)
    note = f"Areas show {'time at risk' if part == 'time' else 'participants'}, and numbers count studies"
    return [NetworkGraph(sizes=sizes, comparisons=comparison_counts(arms, treatments), note=note)]


def forest(result: NetworkResult, level: float = 0.95) -> list[Panel]:
    measure, table = result.review.plan.measure, against_reference(result, level).sort_values("estimate")
    decimals = decimals_for(table.to_numpy())
    rows = [
        ForestRow(
            "study", shortened(name), right=[interval_text(values, decimals)], interval=Interval(*values), weight=1.0
        )
        for name, *values in table.itertuples()
    ]
    noun = measure.noun.capitalize()
    return [
        Forest(
            rows=rows,
            xlabel=f"{noun} against {result.treatments[0]}",
            first="Treatment",
            left=[],
            right=[f"{noun}\n[{100 * level:g}% interval]"],
            **axis_of(measure),
        )
    ]


class NetworkPresenter(SynthesisPresenter):
    """Shows a network."""

    plots = {
        "network": PlotKind(
            network, "Treatments that no line joins are compared only through others.", needs_rows=True
        ),
        "forest": PlotKind(forest, "Each treatment against the reference, from all the evidence."),
        **SAMPLER_PLOTS,
    }

    def story(self) -> Story:
        result, plan = self.result, self.result.review.plan
        words = [
            "Each study has a free level, so treatments are compared only within studies.",
            "Their effects are taken as consistent: B against C is B against A, less C against A.",
            f"An effect is a {plan.measure.scaled_noun}.",
        ]
        symbols = ["arm = level[study] + effect[treatment]"]
        if not plan.is_common:
            symbols = [f"{symbols[0]} + deviation", "deviation ~ Normal(0, sd_effect / √2), for each arm"]
        return Story(
            f"Network of {len(result.treatments):,} treatments in {counted(result.review.count)}",
            "Exact model" if plan.is_exact else "Normal approximation",
            [*words, *describe_omissions(result.omitted), *study_notes(result)],
            symbols,
            FAIR_SAMPLE,
            list(self._sentences()),
        )

    def _sentences(self) -> Iterator[str]:
        result, noun = self.result, self.result.review.plan.measure.noun
        for name, *values in against_reference(result).itertuples():
            yield f"For {name} against {result.treatments[0]}, the {noun} is {wording.with_bounds(Interval(*values))}."
        if not result.review.plan.is_common:
            spread = wording.with_bounds(Interval(*result.spread_intervals().loc["sd_effect"]))
            yield f"Between studies of one comparison, the true effect has a standard deviation of {spread}."

    def _splits(self) -> pd.DataFrame | None:
        """The comparisons that have both kinds of evidence, unless refitting them all would be slow."""
        arms = self.result.rows
        if arms is None or np.count_nonzero(np.triu(comparison_counts(arms, self.result.treatments), 1)) > _MOST_SPLITS:
            return None
        return self.result.inconsistency().dropna(subset="pvalue")

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        yield from super().checks(kinds)
        yield from number_of_studies(small_sample(self.result))
        if (found := self.result.heterogeneity())["df"]:
            advice = "Report sd_effect beside the effects, and see whether the studies' patients or doses differ."
            yield heterogeneity_check(found, self.result.review.plan, advice)
        if (splits := self._splits()) is None:
            yield Check("Consistency", "note", "Not tested, as that refits each comparison.", "Run inconsistency().")
        elif splits.empty:
            yield Check(
                "Consistency", "note", "No comparison has both direct and indirect evidence, so none can be tested."
            )
        else:
            (b, c), p = splits["pvalue"].idxmin(), splits["pvalue"].min()
            finding = (
                f"Of {len(splits)} comparisons, direct and indirect evidence differ most for {b} against {c} "
                f"({p_equals(p)})."
            )
            advice = (
                "See how the studies of that comparison differ from the rest, in their patients, doses or outcomes."
            )
            yield Check("Consistency", "failed" if p * len(splits) < 0.05 else "passed", finding, advice)

    def page(self, labels: bool = False) -> Page:
        page = super().page(labels)
        return replace(page, summary=[*page.summary, *self._tables()])

    def _tables(self) -> Iterator[Section]:
        result, measure = self.result, self.result.review.plan.measure
        if len(result.treatments) <= _WIDEST_LEAGUE:
            league = measure.natural(result.league()[COLUMNS])
            decimals = decimals_for(league.to_numpy())
            cells = league.apply(interval_text, axis=1, args=(decimals,)).unstack().fillna("")
            yield Section("League table", cells, [f"The {measure.noun} of the row's treatment against the column's."])
        scores = pd.DataFrame(
            {f"If {better} is better": result.ranking(better)["score"] for better in ("lower", "higher")}
        )
        lines = ["The chance of beating another treatment taken at random."]
        yield Section("Ranking", number_table(scores), lines)
        if (splits := self._splits()) is not None and len(splits):
            columns = splits[["direct", "indirect", "difference", "se", "pvalue"]]
            table = number_table(columns, direct="Direct", indirect="Indirect", difference="Difference", pvalue="p")
            yield Section("Direct and indirect evidence", table, [f"Each is a {measure.scaled_noun}."])
