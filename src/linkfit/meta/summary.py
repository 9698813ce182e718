"""The summary of a meta-analysis."""

from linkfit.meta.results import Meta, MetaFitResult, MetaPosteriorResult
from linkfit.model.census import describe_omissions
from linkfit.present import posterior_summary, summaries, wording
from linkfit.present.summary import Section, Summary, number


def _heading(result: Meta, method: str) -> Section:
    studies = result.review
    model = "bivariate, with binomial arms" if studies.bivariate else "normal approximation"
    effect = "log odds ratio, treated against control" if studies.from_counts else "as given"
    count = len(result.model.groupings[0].levels)
    return Section(lines=[f"Meta-analysis of {count} studies: {model}", f"Effect: {effect}", f"Method: {method}"])


def reading(result: Meta) -> list[str]:
    lines = describe_omissions(result.omitted)
    if count := result.review.corrected:
        lines.append(f"0.5 was added to the four cells of {count} {'study' if count == 1 else 'studies'} with a zero.")
    if result.review.moderators:
        references = "".join(f", {name} = {level!r}" for name, level in result.model.references().items())
        lines.append(f"The means and any new effect are for moderators of 0{references}.")
    return lines


def of_fit(fit: MetaFitResult) -> Summary:
    heading, measures = _heading(fit, summaries.method_of(fit)), Section(lines=summaries.measures(fit))
    lines = [f"I²: {fit.i_squared:.0%}", *reading(fit), *fit.remarks]
    return Summary([heading, *summaries.estimates(fit), measures, Section(lines=lines)])


def of_posterior(posterior: MetaPosteriorResult) -> Summary:
    table = posterior.tidy()
    mean, new = map(wording.chance, posterior.probability_of_benefit())
    lines = [f"Probability of an effect below 0: {mean} on average, {new} in a new study."]
    if posterior.review.from_counts:
        for words, (middle, low, high) in zip(
            ("Mean", "A new study's"), posterior.odds_ratios().to_numpy(), strict=True
        ):
            lines.append(
                f"{words} odds ratio: {number(middle, 3)}, 95% interval {number(low, 3)} to {number(high, 3)}."
            )
    overall = table.drop([name for name in posterior.derived if name != "new_effect"])
    return Summary(
        [
            _heading(posterior, posterior_summary.method_of(posterior)),
            Section(
                "Posterior", posterior_summary.formatted(overall), ["Each study's values are in studies() and tidy()."]
            ),
            Section(lines=lines),
            posterior_summary.priors(posterior),
            Section(lines=[*reading(posterior), posterior.verdict()]),
        ]
    )
