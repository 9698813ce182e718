"""Information criteria of several models, on one footing or not at all."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from linkfit.design.design import Batch
from linkfit.errors import FitError
from linkfit.inference.testing.same_rows import check_same_rows
from linkfit.results.base import Result
from linkfit.results.fit import FitResult


def _zeros(batch: Batch) -> int:
    return batch.design.rows - int(np.count_nonzero(batch.outcome[0]))


def check_comparable(results: Sequence[Result]) -> None:
    """Refuse models whose likelihoods are not of the same observations."""
    if len(counts := {result.nobs for result in results}) > 1:
        raise FitError(
            f"The models are on different rows ({', '.join(f'{count:,}' for count in sorted(counts))}). "
            "Drop the rows that have a missing value in any of them, and fit them again."
        )
    for result in results:
        if result.family.is_quasi:
            raise FitError(f"The {result.family.name} family has no likelihood, and so no AIC. Use lf.anova's F test.")
        if result.model.spec.roles.is_survey:
            raise FitError("A survey's fit has no likelihood, and so no AIC. Use lf.anova's Wald test.")
    if len({frozenset(result.model.spec.formula.set_columns) for result in results}) > 1:
        raise FitError(
            "A likelihood with strata() is conditional on each set's number of events, so it can be compared only "
            "with that of a model that has the same strata()."
        )
    if len({result.family.discrete for result in results}) > 1:
        raise FitError("A probability of a count and a density of a measurement cannot be compared.")
    problems = [result.problem for result in results if result.problem is not None]
    if len({result.family.has_zero_mass for result in results}) > 1 and problems and problems[0].raw.reduce(_zeros):
        raise FitError("A probability of exactly 0 and a density at 0 cannot be compared, and the outcome has zeros.")
    for problem in problems[1:]:
        check_same_rows(problems[0], problem, recoded=True)
    # Of a model that was saved without its rows, only this much is known.
    weighted = {bool(each.model.spec.roles.weights) and not each.family.form.counts for each in results}
    categories = {len(each.family.form.categories) for each in results} - {0}
    if len(problems) < len(results) and (len(weighted) > 1 or len(categories) > 1):
        raise FitError("The models have different outcomes or weights, so their likelihoods cannot be compared.")


def information_criteria(fits: Sequence[FitResult]) -> pd.DataFrame:
    """`parameters`, `loglik`, `aic` and `bic`, with a REML fit's from its maximum-likelihood fit."""
    check_comparable(fits)
    # Beside a multilevel fit, whose dispersion is by maximum likelihood, a single-level one's must be too.
    at_maximum = any(fit.measures.points for fit in fits)
    logliks = np.array([fit.maximal_loglik if at_maximum else fit.loglik for fit in fits])
    for fit in (fit for fit, loglik in zip(fits, logliks, strict=True) if math.isnan(loglik)):
        if math.isnan(fit.loglik):
            raise FitError(f"The fit of {fit.formula!r} has no likelihood, and so no AIC.")
        raise FitError(
            f"The model file of {fit.formula!r} is from an older release, and lacks the maximum of the likelihood "
            "that this comparison needs. Fit the model again."
        )
    counts = np.array([fit.measures.parameters for fit in fits])
    aic, bic = 2 * counts - 2 * logliks, np.log(fits[0].nobs) * counts - 2 * logliks
    return pd.DataFrame({"parameters": counts, "loglik": logliks, "aic": aic, "bic": bic})
