"""The summary of a test's accuracy."""

from typing import Any

from linkfit.meta.sections import counted, summarize, too_few_for_z
from linkfit.present.summary import Section, Summary, number_table
from linkfit.results.notes import Remark


def of_accuracy(result: Any) -> Summary:
    heading = [f"Accuracy of a test in {counted(result.review.count)}: bivariate, with binomial counts"]
    estimate = [Section("Accuracy at the mean logits", number_table(result.accuracy()))]
    return summarize(result, heading, estimate, small_sample(result))


def small_sample(result: Any) -> list[Remark]:
    """A sentence if the studies are too few for the fit's intervals."""
    count = result.review.count
    return too_few_for_z(result, count, "studies", "method='bayes'") if count > 1 else []
