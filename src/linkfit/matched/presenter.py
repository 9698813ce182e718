"""Which plots a conditional logit has, and the words of its report."""

from collections.abc import Iterator

import numpy as np

from linkfit.inference.wald import exponentiated
from linkfit.matched.summary import sets_in_words
from linkfit.present import intervals, naming, wording
from linkfit.present.figures.catalogue import PLOTS
from linkfit.present.figures.estimates import slopes
from linkfit.present.presenter import Presenter
from linkfit.present.report.page import Check, Story
from linkfit.present.sections import data_notes
from linkfit.present.wording import Interval

_MOST_SENTENCES = 20
_SETS_PER_COEFFICIENT = 5  # below this, Wald's intervals cannot be trusted


class MatchedPresenter(Presenter):
    """Shows a model of matched sets. A row has no mean of its own, so there is no plot of effects."""

    plots = {name: PLOTS[name] for name in ("ratios", "coefficients", "groups", "trace", "rank")}

    def story(self) -> Story:
        result = self.result
        return Story(
            f"Conditional logistic regression of {naming.outcome_name(result.model)}",
            result.formula,
            [*sets_in_words(result), *data_notes(result)],
            [
                f"logit(P({naming.event_name(result.model)})) = α[set] + xβ",
                "given each set's number of events, the likelihood is free of α",
            ],
            "An odds ratio compares two rows of one set that differ by 1 in that term and are otherwise alike.",
            list(self._sentences()),
        )

    def _sentences(self) -> Iterator[str]:
        table = exponentiated(intervals.coefficients(self.result, slopes(self.result)[:_MOST_SENTENCES], 0.95))
        for name, *values in table.drop(self.result.aliased, errors="ignore").itertuples():
            label, ratio = naming.coefficient_label(self.result.model, name), Interval(*values)
            if 0 < ratio.estimate < np.inf:
                yield f"The odds ratio for {label} is {wording.with_bounds(ratio)}."
            else:
                yield f"The odds ratio for {label} has no finite estimate. See the checks."

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        result = self.result
        yield from super().checks(kinds)
        if not intervals.is_sampled(result):
            informative, coefficients = result.set_counts[1], len(result.coef) - len(result.aliased)
            is_few = informative < _SETS_PER_COEFFICIENT * coefficients and result.nobs < 50 * coefficients
            finding = f"{informative:,} sets have both outcomes, for {coefficients:,} coefficients."
            advice = "With so little information, use confint(method='profile') or lf.sample."
            yield Check("Information", "failed" if is_few else "passed", finding, advice)
