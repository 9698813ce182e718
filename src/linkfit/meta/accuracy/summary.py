"""The summary of a test's accuracy."""

from linkfit.meta.accuracy.results import AccuracyResult
from linkfit.meta.sections import counted, summarize, too_few_for_z
from linkfit.present.summary import Section, Summary, number_table
from linkfit.results.notes import Remark


def of_accuracy(result: AccuracyResult) -> Summary:
    heading = [f"Accuracy of a test in {counted(result.review.count)}: bivariate, with binomial counts"]
    findings = [Section("Accuracy at the mean logits", number_table(result.accuracy()))]
    return summarize(result, heading, findings, small_sample(result))


def small_sample(result: AccuracyResult) -> list[Remark]:
    """A sentence if the studies are too few for the fit's intervals."""
    count = result.review.count
    return too_few_for_z(result, count, "studies", "method='bayes'") if count > 1 else []
