"""`lf.anova` and `lf.compare`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import FitError, OptionError
from linkfit.fitted import Fit
from linkfit.inference.comparisons import nested_test
from linkfit.inference.hypotheses import Test
from linkfit.inference.same_rows import check_same_rows
from linkfit.results.base import Result


def anova(first: Fit, second: Fit) -> Test:
    """Test two nested fits of the same rows, in either order.

    The test is by likelihood ratio, or F over the larger model's Pearson dispersion where that is estimated.
    Multilevel fits are first brought to the same approximation. If the smaller model lies on a boundary of the
    larger (a variance of 0, or theta infinite), the p-value allows for that.
    """
    if not (isinstance(first, Fit) and isinstance(second, Fit)):
        raise OptionError("lf.anova takes two results of lf.fit. For posteriors, use lf.compare.")
    return nested_test(first.solution("lf.anova"), second.solution("lf.anova"))


def compare(*fits: Result, **named: Result) -> pd.DataFrame:
    """Tabulate models of the same rows, in the order given: AIC and BIC for fits, and PSIS-LOO for posteriors.

    Rows are labelled by keyword if one is given, as in `lf.compare(small=a, large=b)`, and otherwise by formula.
    """
    results = [*fits, *named.values()]
    if not results or not all(isinstance(result, Result) for result in results):
        raise OptionError("lf.compare takes fits or posteriors as separate arguments: lf.compare(first, second).")
    if len({isinstance(result, Fit) for result in results}) > 1:
        raise OptionError("lf.compare takes either fits or posteriors, since AIC and LOO are not on one scale.")
    _check_comparable(results)
    table = _by_information(results) if isinstance(results[0], Fit) else _by_loo(results)
    return table.set_axis([*model_labels(fits), *named])


def model_labels(results: Sequence[Result]) -> list[str]:
    """The shortest kind of label that tells the models apart."""
    formulas = [result.formula for result in results]
    families = [f"{result.formula} ({result.family.name})" for result in results]
    links = [f"{result.formula} ({result.family.name}, {result.family.curve})" for result in results]
    numbered = [f"{i}: {text}" for i, text in enumerate(families, 1)]
    return next(labels for labels in (formulas, families, links, numbered) if len(set(labels)) == len(labels))


def _check_comparable(results: Sequence[Result]) -> None:
    if len(counts := {result.nobs for result in results}) > 1:
        raise FitError(
            f"The models are on different rows ({', '.join(f'{count:,}' for count in sorted(counts))}). "
            "Drop the rows that have a missing value in any of them, and fit them again."
        )
    for result in results:
        if result.family.is_quasi:
            raise FitError(f"The {result.family.name} family has no likelihood, and so no AIC. Use lf.anova's F test.")
    if len({result.family.discrete for result in results}) > 1:
        raise FitError("A probability of a count and a density of a measurement cannot be compared.")
    problems = [result.problem for result in results if result.problem is not None]
    for problem in problems[1:]:
        check_same_rows(problems[0], problem, recoded=True)
    # Of a model that was saved without its rows, only this much is known.
    weighted = {bool(each.model.spec.roles.weights) and not each.family.form.counts for each in results}
    categories = {len(each.family.form.categories) for each in results} - {0}
    if len(problems) < len(results) and (len(weighted) > 1 or len(categories) > 1):
        raise FitError("The models have different outcomes or weights, so their likelihoods cannot be compared.")


def _by_information(fits: Sequence[Any]) -> pd.DataFrame:
    restricted = [fit.estimator.method.is_restricted for fit in fits]
    if any(restricted) and (not all(restricted) or len({tuple(fit.coef.index) for fit in fits}) > 1):
        raise FitError("REML likelihoods compare only models with the same coefficients. Fit them with method='ml'.")
    # Beside a multilevel fit, whose dispersion is by maximum likelihood, a single-level one's must be too.
    multilevel = any(fit.measures.points for fit in fits)
    logliks = np.array(
        [
            fit.solution("This comparison").maximal_loglik
            if multilevel
            and fit.family.estimates_dispersion
            and not (fit.family.is_linear_normal or fit.measures.points)
            else fit.loglik
            for fit in fits
        ]
    )
    counts = np.array([fit.measures.parameters for fit in fits])
    aic, bic = 2 * counts - 2 * logliks, np.log(fits[0].nobs) * counts - 2 * logliks
    columns = {"parameters": counts, "loglik": logliks, "aic": aic, "bic": bic}
    with np.errstate(invalid="ignore"):  # a perfect fit's AIC is infinite
        return pd.DataFrame(columns | {"delta_aic": aic - aic.min(), "delta_bic": bic - bic.min()})


def _by_loo(posteriors: Sequence[Any]) -> pd.DataFrame:
    found = [posterior.loo() for posterior in posteriors]
    best = max(found, key=lambda loo: loo.elpd)
    rows = [
        (loo.elpd, loo.se, loo.p_loo, loo.elpd - best.elpd, loo.difference_se(best), loo.unreliable) for loo in found
    ]
    return pd.DataFrame(rows, columns=["elpd", "se", "p_loo", "delta_elpd", "delta_se", "high_pareto_k"])
