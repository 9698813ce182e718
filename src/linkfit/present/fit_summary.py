"""The summary of a fit, and of fits that were pooled over imputations."""

import math

import numpy as np
import pandas as pd

from linkfit.errors import FitError
from linkfit.present.sections import (
    FOLDED_FROM,
    data_notes,
    heading,
    in_table_order,
    listed_coefficients,
    unlisted_terms,
)
from linkfit.present.summary import Section, Summary, number, number_table, p_equals, pvalue
from linkfit.results.fit import FitResult
from linkfit.results.misfit import dispersion_remarks, incidental_parameters, small_sample, straightened_smooths
from linkfit.results.pooled import PooledResult

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


def of_fit(fit: FitResult) -> Summary:
    misfits = [*dispersion_remarks(fit), incidental_parameters(fit), small_sample(fit), straightened_smooths(fit)]
    return Summary(
        [
            heading(fit, method_of(fit)),
            *estimates(fit),
            Section(lines=measures(fit)),
            Section(lines=[*data_notes(fit), *map(str, filter(None, misfits)), *fit.remarks]),
        ]
    )


def of_pooled(pooled: PooledResult) -> Summary:
    coefficients, *others = estimates(pooled)
    assert coefficients.table is not None
    table, fractions = coefficients.table.copy(), pooled.tidy()["fmi"].loc[coefficients.table.index]
    table.insert(table.columns.get_loc("df"), "FMI", [f"{share:.2f}" for share in fractions])
    lines = [*coefficients.lines, "FMI is the fraction of the information that the missing values cost."]
    notes = Section(lines=[*constants(pooled, with_errors=False), *data_notes(pooled), *pooled.remarks])
    return Summary(
        [heading(pooled, method_of(pooled)), coefficients._replace(table=table, lines=lines), *others, notes]
    )


def method_of(fit: FitResult) -> str:
    """How the fit was estimated, in words."""
    points, family = fit.measures.points, fit.family
    method = fit.estimator.method.title
    if family.is_quasi:
        method = "penalized quasi-likelihood" if fit.smooth_tests else "quasi-likelihood"
    if points and not family.is_linear_normal:
        method += ", by Laplace's approximation" if points == 1 else f", by adaptive quadrature with {points} points"
    return method


def estimates(fit: FitResult, players: bool = True) -> list[Section]:
    """The coefficients, the smooths and the group-level spreads."""
    shown, lines = listed_coefficients(fit, players), unlisted_terms(fit, players)
    coefficients = coefficient_section(fit, shown, lines) if players or shown.any() else Section(lines=lines)
    return [
        coefficients,
        Section("Smooths", _smooths(fit) if fit.smooth_tests else None),
        _spreads(fit) if fit.measures.points else Section(),
    ]


def coefficient_section(fit: FitResult, shown: np.ndarray, lines: list[str]) -> Section:
    """The table of the marked coefficients, with these lines and its own notes below it."""
    estimate, chosen = fit.estimate, in_table_order(fit, shown)
    values, errors = estimate.coefficients[chosen], estimate.errors_of(chosen)
    with np.errstate(all="ignore"):
        statistics = values / errors
    df = estimate.coefficient_df[chosen]
    pvalues, letter = estimate.pvalues(statistics, df), "t" if np.isfinite(df).any() else "z"
    columns = {
        "Estimate": map(number, values),
        "Std. Error": map(number, errors),
        **({"df": (f"{value:.1f}" for value in df)} if estimate.covariance.df.varies else {}),
        f"{letter} value": (f"{value:.3f}".replace("nan", "NaN") for value in statistics),
        f"Pr(>|{letter}|)": map(pvalue, pvalues),
        "": map(_stars, pvalues),
    }
    table = pd.DataFrame(
        {name: list(cells) for name, cells in columns.items()}, fit.model.parameter_table.index[chosen], dtype=object
    )
    lines.append("Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1")
    if estimate.covariance.df.varies and estimate.groups:
        lines.append("Degrees of freedom are Satterthwaite's.")
    if source := fit.estimator.errors.describe():
        lines.append(source)
    return Section("Coefficients", table, lines)


def _smooths(fit: FitResult) -> pd.DataFrame:
    table, name = fit.smooths, "F" if np.isfinite(fit.estimate.covariance.df.value) else "Chi.sq"
    columns = {
        "edf": table["edf"].map("{:.2f}".format),
        "Test df": table["df"].map("{:.2f}".format),
        name: table["statistic"].map(number),
        "p-value": table["pvalue"].map(pvalue),
        "": table["pvalue"].map(_stars),
    }
    return pd.DataFrame(columns)


def _stars(value: float) -> str:
    return next((stars for below, stars in _STARS if value < below), "")


def _spreads(fit: FitResult) -> Section:
    cells = number_table(fit.varcomp_intervals(method=fit.spread_method()))
    return Section("Group-level spread", cells, [spread_note(fit)])


def spread_note(fit: FitResult) -> str:
    """Which intervals the spreads are shown with."""
    if fit.spread_method() == "profile":
        return "Intervals of the spreads are from the profile likelihood."
    note = "Intervals of the spreads are Wald's"
    if fit.varcomp_intervals(method="wald")["lower"].isna().any():
        note += ", and there is none near the boundary"
    return f"{note}." if fit.model.spec.smooths else f"{note}; varcomp_intervals() gives the profile's."


def measures(fit: FitResult) -> list[str]:
    """Lines on the family's own parameters, the deviances and the likelihood."""
    family, statistics = fit.family, fit.measures
    lines = constants(fit, with_errors=not family.estimates_dispersion)  # as in R, a dispersion has no error
    if family.classical and not statistics.points:
        known = f"estimated as {number(fit.dispersion, 5)}" if family.estimates_dispersion else "taken to be 1"
        intercepts = int(np.count_nonzero(~fit.model.parameter_table.slopes))
        lines += [
            f"Dispersion parameter {known}",
            f"Null deviance: {number(fit.null_deviance, 5)} on {fit.nobs - intercepts:,} degrees of freedom",
            f"Residual deviance: {number(fit.deviance, 5)} on {round(fit.df_resid, 1):,} degrees of freedom",
        ]
    if family.is_linear_normal and not statistics.points:
        lines += _overall_test(fit)
    return lines + likelihood(fit)


def likelihood(fit: FitResult) -> list[str]:
    """A line with the log-likelihood, AIC and BIC, if the fit has them."""
    if math.isnan(fit.loglik):
        return []
    criteria = f"AIC: {fit.aic:.2f}, BIC: {fit.bic:.2f}"
    if not fit.estimator.method.is_restricted:
        return [f"Log-likelihood: {fit.loglik:.2f}, {criteria}"]
    if math.isnan(fit.maximal_loglik):
        return [f"Restricted log-likelihood: {fit.loglik:.2f}, and by it {criteria}"]
    return [f"Restricted log-likelihood: {fit.loglik:.2f}; by maximum likelihood, {criteria}"]


def constants(fit: FitResult, with_errors: bool) -> list[str]:
    """A line with the family's own parameters, if it has any."""
    errors = fit.aux_intervals()["se"].dropna() if with_errors and fit.aux else {}
    texts = [
        f"{name}: {number(value, 5)}" + (f" (se {number(errors[name], 3)})" if name in errors else "")
        for name, value in fit.aux.items()
    ]
    return [", ".join(texts)] if texts else []


def _overall_test(fit: FitResult) -> list[str]:
    table = fit.model.parameter_table
    if table.curves or not 0 < np.count_nonzero(table.slopes) < FOLDED_FROM:
        return []
    try:
        test = fit.wald()
    except FitError:  # as with fewer clusters than coefficients
        return []
    if test.df_resid is None or math.isnan(test.pvalue):
        return []
    return [f"Overall F: {number(test.statistic)} on {test.df:,} and {test.df_resid:,} df, {p_equals(test.pvalue)}"]
