"""What is done with a result, and how long that may take: a multiple of the time of the fit itself."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import linkfit as lf
from benchmarks.job import Case


class Verb(NamedTuple):
    """A column of the table. Together its calls may take `fits` times as long as the fit, plus `seconds`."""

    name: str
    calls: Sequence[Callable[[Any, Case], object]]
    fits: float
    seconds: float = 0.0


def method(name: str, *, on_rows: bool = False, **options: Any) -> Callable[[Any, Case], object]:
    return lambda result, case: getattr(result, name)(*[case.frame] * on_rows, **options)


def means_and_pairs(result: Any, case: Case) -> object:
    variable, at = ("a", None) if "a" in case.model.factors else ("x1", {"x1": [-1, 0, 1]})
    return result.means(variable, at=at), result.pairs(variable, at=at)


def tests(result: Any, case: Case) -> object:
    return result.loo() if isinstance(result, lf.Posterior) else (result.anova(), result.drop1())


# A fit makes five to ten passes over the rows, and finds the information in each.
SUMMARY = Verb("summary", [lambda result, case: str(result.summary())], 5)  # it may profile each spread, on both sides
PREDICT = Verb("predict", [method("predict", on_rows=True)], 1)
CONFIDENCE = Verb("confidence", [method("predict", on_rows=True, interval="confidence")], 3)
# About 30 values of a distribution function in each row, each of which costs as much as the row's whole fit.
PREDICTION = Verb("prediction", [method("predict", on_rows=True, interval="prediction")], 40)
EFFECTS = Verb("effects", [method("marginal_effects")], 5)  # a pass for each number and level
MEANS = Verb("means", [means_and_pairs], 1)
TESTS = Verb("tests", [tests], 8)  # a refit without each of up to six terms
PRICING = Verb("pricing", [method("relativities"), method("actual_expected"), method("gini")], 3)
REPORT = Verb("report", [lambda result, case: result.report(case.folder / "report.html")], 10, 1.5)  # Matplotlib's time
SAVE = Verb("save", [lambda result, case: result.save(case.folder / "model.lf")], 3)  # which finds what a file keeps
LOAD = Verb("load", [lambda result, case: lf.load(case.folder / "model.lf").coef], 1)

REGRESSION = (SUMMARY, PREDICT, CONFIDENCE, PREDICTION, EFFECTS, MEANS, TESTS, PRICING, REPORT, SAVE, LOAD)


def with_tables(*names: str, fits: float = 3) -> tuple[Verb, ...]:
    return SUMMARY, Verb("tables", list(map(method, names)), fits), REPORT, SAVE, LOAD
