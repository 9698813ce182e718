"""The summary of a penalized fit."""

from typing import Any

import numpy as np
import pandas as pd

from linkfit.present import fit_summary
from linkfit.present.sections import data_notes, heading, listed_coefficients
from linkfit.present.summary import Section, Summary, number
from linkfit.shrinkage.solution import NO_ERRORS
from linkfit.shrinkage.unpenalized import is_penalized

_MOST_LISTED = 60


def summarize(fit: Any) -> Summary:
    method = f"penalized maximum likelihood, {fit.penalty.title}"
    notes = Section(lines=[*data_notes(fit), *fit.remarks])
    return Summary([heading(fit, method), _coefficients(fit), Section(lines=[*choice(fit), *_measures(fit)]), notes])


def by_size(fit: Any) -> np.ndarray:
    """The numbers of the penalized coefficients that are not 0, the largest first, for columns of equal spread."""
    sizes = np.where(is_penalized(fit.model), abs(fit.estimate.coefficients) * fit.strength_path.scales, 0.0)
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]


def _coefficients(fit: Any) -> Section:
    penalized, kept, values = is_penalized(fit.model), by_size(fit), fit.estimate.coefficients
    free = np.flatnonzero(~penalized & listed_coefficients(fit))
    chosen, unlisted = np.union1d(free, kept[:_MOST_LISTED]), np.count_nonzero(~penalized) - len(free)
    lines = [f"{unlisted:,} levels that are not penalized are not listed; see coef."] if unlisted else []
    columns = {"Estimate": map(number, values[chosen]), "": np.where(penalized[chosen], "", "not penalized")}
    table = pd.DataFrame({name: list(cells) for name, cells in columns.items()}, fit.coef.index[chosen], dtype=object)
    counted = f"{len(kept):,} of the {np.count_nonzero(penalized):,} penalized coefficients are not 0"
    counted += (
        f"; the {_MOST_LISTED} largest for their columns' spread are listed." if len(kept) > _MOST_LISTED else "."
    )
    return Section("Coefficients", table, [*lines, counted, NO_ERRORS])


def choice(fit: Any) -> list[str]:
    """Sentences on the strength, and how it was chosen."""
    path, folds = fit.path, fit.strength_path.folds
    strength = f"Strength: {number(fit.strength)}" + ("" if fit.penalty.standardize else " on the columns as they are")
    if not folds:
        return [f"{strength}, as given."]
    best, cluster = path.loc[path["cv_deviance"].idxmin()], fit.model.spec.roles.cluster
    sparing = path[path["cv_deviance"] <= best["cv_deviance"] + best["cv_se"]].iloc[0]
    division = f"the {folds} folds of {fit.penalty.folds!r}" if isinstance(fit.penalty.folds, str) else f"{folds} folds"
    division += f" that keep each {cluster!r} whole" if cluster else ""
    return [
        f"{strength}, the best of {len(path)} by cross-validation in {division}.",
        f"Cross-validated deviance for each observation: {number(best['cv_deviance'])}, with a standard error of "
        f"{number(best['cv_se'], 2)}.",
        f"The greatest strength within one standard error is {number(sparing['strength'])}, with "
        f"{int(sparing['nonzero']):,} not 0.",
        *filter(None, [at_end(fit)]),
    ]


def at_end(fit: Any) -> str:
    """A remark, if cross-validation chose the last strength that was tried."""
    if len(fit.path) > 1 and fit.strength == fit.path["strength"].iloc[-1]:
        return "The best strength is the weakest that was tried, so a weaker one, or no penalty, may do as well."
    return ""


def _measures(fit: Any) -> list[str]:
    lines = fit_summary.constants(fit, with_errors=False)
    if fit.family.classical:
        return [*lines, f"Null deviance: {number(fit.null_deviance, 5)}, residual deviance: {number(fit.deviance, 5)}"]
    return lines if fit.family.is_quasi else [*lines, f"Log-likelihood: {fit.loglik:.2f}"]
