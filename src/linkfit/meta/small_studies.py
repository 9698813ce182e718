"""Whether small studies find other effects than large ones, as they do when dull results go unpublished."""

from dataclasses import replace

import numpy as np
import pandas as pd

from linkfit.errors import FitError
from linkfit.inference.wald import two_sided_pvalues
from linkfit.meta.normal import NormalModel
from linkfit.numerics.types import Array

_MOST_TRIMMINGS = 100


def egger_test(model: NormalModel) -> pd.Series:
    """The t test of the standard error as one more moderator, in a regression weighted by precision."""
    wider = _with_errors(model, "Egger's test")
    coefficients, inverse = wider.regression(0.0)
    statistic = coefficients[-1] / np.sqrt(inverse[-1, -1] * wider.knapp_hartung(0.0))
    return pd.Series({"statistic": statistic, "df": wider.df, "pvalue": float(two_sided_pvalues(statistic, wider.df))})


def missing_studies(model: NormalModel, method: str) -> tuple[Array, Array]:
    """Duval and Tweedie's trim and fill, with the L0 estimator.

    Returns the effects that would make the funnel symmetric, and the positions of the studies that they mirror.
    The side is that away from which the effects lean as their errors grow.
    """
    wider = _with_errors(model, "Trim and fill")
    side = -1.0 if wider.regression(wider.tau2(method))[0][-1] < 0 else 1.0
    order = np.argsort(side * model.effects, kind="stable")
    effects, variances, count = side * model.effects[order], model.variances[order], len(order)
    trimmed = 0
    for _ in range(_MOST_TRIMMINGS):
        kept = count - trimmed
        centre = NormalModel.plain(effects[:kept], variances[:kept]).mean(method, "z").estimate
        ranks = 1 + np.argsort(np.argsort(abs(effects - centre), kind="stable"))
        missing = max(round((4 * ranks[effects > centre].sum() - count * (count + 1)) / (2 * count - 1)), 0)
        if missing == trimmed:
            return side * (2 * centre - effects[kept:]), order[kept:]
        trimmed = min(missing, count - 1)
    raise FitError("Trim and fill does not settle on a number of missing studies. See egger() and plot('funnel').")


def _with_errors(model: NormalModel, purpose: str) -> NormalModel:
    errors = np.sqrt(model.variances)
    wider = replace(model, columns=np.vstack([model.columns, errors / errors.max()]))
    if wider.df < 1:
        raise FitError(f"{purpose} needs at least {len(wider.columns) + 1} studies, and has {len(errors)}.")
    if np.linalg.matrix_rank(wider.columns / abs(wider.columns).max(axis=1, keepdims=True)) < len(wider.columns):
        raise FitError(f"{purpose} sets small studies against large ones, and these are all equally precise.")
    return wider
