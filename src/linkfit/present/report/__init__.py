"""`Result.report`: gather a model's words, estimates, checks and plots, and write the page."""

from pathlib import Path

from linkfit.data.writing import PathLike, replacing
from linkfit.meta import report as meta
from linkfit.meta.results import Meta
from linkfit.numerics.threads import using_threads
from linkfit.present import figures, intervals
from linkfit.present.report import checks, regression
from linkfit.present.report.page import Page, Picture
from linkfit.ratings import report as paired
from linkfit.ratings.results import Paired
from linkfit.results.base import Result

_OF_ESTIMATES = ("forest", "shrinkage", "levels", "ranking", "ratios", "coefficients", "effects", "groups")
# A plot is left out if the one named beside it tells the same.
_COVERED_BY = {"coefficients": "ratios", "probabilities": "effects", "predictive": "rootogram"}
_LEFT_OUT = (
    "This model was saved without its rows, so the report leaves out what needs them: average effects, and the "
    "checks and plots that set the model beside the data. For the whole report, save with data=True."
)


def write_report(result: Result, path: PathLike) -> Path:
    with replacing(path, inputs=result._inputs) as temporary, using_threads(result.threads):
        temporary.write_text(page_of(result).html(), encoding="utf-8")
    return Path(path)


def page_of(result: Result) -> Page:
    suited, has_rows = figures.suited(result), result._problem is not None
    kinds = [kind for kind in suited if has_rows or not figures.KINDS[kind].needs_rows]
    pictures = {
        kind: Picture(kind, figures.panels_of(result, kind), figures.KINDS[kind].reading)
        for kind in kinds
        if _is_telling(result, kind, kinds)
    }
    teller = meta if isinstance(result, Meta) else paired if isinstance(result, Paired) else regression
    return Page(
        story=teller.story(result),
        estimate_pictures=[pictures[kind] for kind in _OF_ESTIMATES if kind in pictures],
        checks=[*checks.of_estimation(result), *(checks.of_rows(result, kinds) if has_rows else ())],
        check_pictures=[picture for kind, picture in pictures.items() if kind not in _OF_ESTIMATES],
        summary=result.summary().sections,
        is_posterior=intervals.is_sampled(result),
        left_out="" if kinds == suited else _LEFT_OUT,
    )


def _is_telling(result: Result, kind: str, kinds: list[str]) -> bool:
    form = result.family.form
    if kind in ("coefficients", "ratios") and not len(figures.estimates.slopes(result)):
        return False
    # Of single labels, quantile residuals are mostly their own randomness, and any model gets the totals right.
    if form.categories and not form.counts and kind in ("residuals", "qq", "predictive"):
        return False
    return _COVERED_BY.get(kind) not in kinds
