"""`lf.anova` and `lf.compare`."""

from collections.abc import Sequence

import pandas as pd

from linkfit.errors import OptionError
from linkfit.fitted import Fit, Posterior
from linkfit.inference.testing.comparisons import nested_test
from linkfit.inference.testing.hypotheses import Test
from linkfit.results.base import Result
from linkfit.results.criteria import check_comparable, information_criteria


def anova(first: Fit, second: Fit | None = None, *, type: int | None = None) -> Test | pd.DataFrame:
    """Test two nested fits of the same rows, in either order; or each term of one fit, as `fit.anova(type)` does.

    The test is by likelihood ratio, or F over the larger model's Pearson dispersion where that is estimated.
    REML fits are refitted by maximum likelihood, and multilevel fits brought to the same approximation. If the
    smaller model lies on a boundary of the larger (a variance of 0, or theta infinite), the p-value allows for that.
    If the larger fit has a sandwich or a survey design, the test is Wald's from that covariance.
    """
    if not (isinstance(first, Fit) and isinstance(second, Fit | None)):
        raise OptionError("lf.anova takes one or two results of lf.fit. For posteriors, use lf.compare.")
    if second is None:
        return first.anova(2 if type is None else type)
    if type is not None:
        raise OptionError("type= is for the terms of one fit. To test two fits against each other, leave it out.")
    for fit in (first, second):
        fit.estimator.method.check_comparable()
    return nested_test(first.solution("lf.anova"), second.solution("lf.anova"))


def compare(*fits: Result, **named: Result) -> pd.DataFrame:
    """Tabulate models of the same rows, in the order given: AIC and BIC for fits, and PSIS-LOO for posteriors.

    Rows are labelled by keyword if one is given, as in `lf.compare(small=a, large=b)`, and otherwise by formula.
    A REML fit is represented by its maximum-likelihood fit.
    """
    results = [*fits, *named.values()]
    if not results or not all(isinstance(result, Result) for result in results):
        raise OptionError("lf.compare takes fits or posteriors as separate arguments: lf.compare(first, second).")
    maxima = [result for result in results if isinstance(result, Fit)]
    posteriors = [result for result in results if isinstance(result, Posterior)]
    if maxima and posteriors:
        raise OptionError("lf.compare takes either fits or posteriors, since AIC and LOO are not on one scale.")
    table = _by_information(maxima) if maxima else _by_loo(posteriors)
    return table.set_axis([*model_labels(fits), *named])


def model_labels(results: Sequence[Result]) -> list[str]:
    """The shortest kind of label that tells the models apart."""
    formulas = [result.formula for result in results]
    families = [f"{result.formula} ({result.family.name})" for result in results]
    links = [f"{result.formula} ({result.family.name}, {result.family.curve})" for result in results]
    numbered = [f"{i}: {text}" for i, text in enumerate(families, 1)]
    return next(labels for labels in (formulas, families, links, numbered) if len(set(labels)) == len(labels))


def _by_information(fits: Sequence[Fit]) -> pd.DataFrame:
    for fit in fits:
        fit.estimator.method.check_comparable()
    table = information_criteria(fits)
    return table.assign(**{f"delta_{name}": table[name] - table[name].min() for name in ("aic", "bic")})


def _by_loo(posteriors: Sequence[Posterior]) -> pd.DataFrame:
    check_comparable(posteriors)
    found = [posterior.loo() for posterior in posteriors]
    best = max(found, key=lambda loo: loo.elpd)
    rows = [
        (loo.elpd, loo.se, loo.p_loo, loo.elpd - best.elpd, loo.difference_se(best), loo.unreliable) for loo in found
    ]
    return pd.DataFrame(rows, columns=["elpd", "se", "p_loo", "delta_elpd", "delta_se", "high_pareto_k"])
