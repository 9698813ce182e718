"""The sections of a fit's summary, some of which a posterior's shares."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from linkfit.data.labels import in_display_order
from linkfit.errors import FitError, listing
from linkfit.model.omissions import Omissions, describe_omissions
from linkfit.model.parameter_table import spelled
from linkfit.present.summary import Section, Summary, number, p_equals, pvalue
from linkfit.results.base import Result
from linkfit.results.fit import FitResult
from linkfit.results.misfit import dispersion_remarks, incidental_parameters, small_sample, straightened_smooths

FOLDED_FROM = 200  # coefficients of one term, which then take one line
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


def heading(result: Result, method: str) -> Section:
    model, roles = result.model, result.model.spec.roles
    family = f"Family: {model.family.name}, link: {model.family.curve}"
    family += "".join(f", {name} part: ~ {side.text}" for name, side in model.spec.sides.items())
    given = [
        f"{role}: {name}"
        for role, name in roles._asdict().items()
        if name and (roles.is_survey or "cluster" not in role)
    ]
    given += [f"subset: {subset.source}"] if (subset := model.spec.subset) else []
    groups = [f"{grouping.name}: {len(grouping.levels):,} levels" for grouping in model.groupings]
    return Section(
        lines=[
            f"Formula: {result.formula}",
            family,
            f"Method: {method}",
            ", ".join([f"Observations: {result.nobs:,}", *given, *groups]),
        ]
    )


def reading(result: Result, omitted: Omissions | None = None) -> list[str]:
    """How the data were read: the event, the reference levels, and what was left out."""
    lines = result.family.describe()
    if references := result.model.references():
        lines.append(f"Reference levels: {', '.join(f'{name} = {level!r}' for name, level in references.items())}.")
    if result.aliased:
        lines.append(
            f"Not estimated, because the columns before them explain them: {listing(map(spelled, result.aliased))}."
        )
    return lines + describe_omissions(omitted or result.omitted)


def in_natural_order(result: Result, shown: np.ndarray) -> np.ndarray:
    """The numbers of the marked coefficients, with a factor's levels as people order them: B2 before B10."""
    order = np.arange(len(shown))
    for block in result.model.parameter_table.blocks:
        term, numbers = block.term, block.coefficients
        if len(term.shapes) == 1 and isinstance(levels := term.shapes[0], tuple) and shown[numbers].any():
            number_of = dict(zip(levels[term.contrasts[0] :], range(numbers.start, numbers.stop), strict=False))
            order[numbers] = [number_of[level] for level in in_display_order(levels) if level in number_of]
    return order[shown[order]]


def folded(result: Result, players: bool = True) -> tuple[np.ndarray, list[str]]:
    """Which coefficients to list, and a line for each term that has too many."""
    parameter_table = result.model.parameter_table
    listed = [block for block in parameter_table.blocks if players or not block.term.players]
    hidden = [block for block in parameter_table.blocks if not players and block.term.players]
    large = [block for block in listed if block.coefficients.stop - block.coefficients.start >= FOLDED_FROM]
    counts: dict[str, int] = {}
    for block in large:
        counts[spelled(block.key)] = (
            counts.get(spelled(block.key), 0) + block.coefficients.stop - block.coefficients.start
        )
    lines = [f"{name}: {count:,} coefficients, not listed; see tidy()." for name, count in counts.items()]
    return ~parameter_table.mask(large + hidden), lines


def of_fit(fit: FitResult) -> Summary:
    misfits = [*dispersion_remarks(fit), incidental_parameters(fit), small_sample(fit), straightened_smooths(fit)]
    return Summary(
        [
            heading(fit, method_of(fit)),
            *estimates(fit),
            Section(lines=measures(fit)),
            Section(lines=[*reading(fit), *map(str, filter(None, misfits)), *fit.remarks]),
        ]
    )


def method_of(fit: FitResult) -> str:
    points, family = fit.measures.points, fit.family
    method = (
        fit.estimator.method.title
        if not family.is_quasi
        else "penalized " * bool(fit.smooth_tests) + "quasi-likelihood"
    )
    if points and not family.is_linear_normal:
        method += ", by Laplace's approximation" if points == 1 else f", by adaptive quadrature with {points} points"
    return method


def estimates(fit: FitResult, players: bool = True) -> list[Section]:
    shown, lines = folded(fit, players)
    coefficients = coefficient_section(fit, shown, lines) if players or shown.any() else Section(lines=lines)
    return [
        coefficients,
        Section("Smooths", _smooths(fit) if fit.smooth_tests else None),
        _spreads(fit) if fit.measures.points else Section(),
    ]


def coefficient_section(fit: FitResult, shown: np.ndarray, lines: list[str]) -> Section:
    """The table of the marked coefficients, with these lines and its own notes below it."""
    estimate, chosen = fit.estimate, in_natural_order(fit, shown)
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
    table = fit.varcomp_intervals(method=fit.spread_method())
    cells = table.map(number).set_axis(["Estimate", "Std. Error", "2.5%", "97.5%"], axis=1)
    return Section("Group-level spread", cells, [spread_note(fit)])


def spread_note(fit: FitResult, level: float = 0.95) -> str:
    """Which intervals the spreads are shown with."""
    if fit.spread_method(level) == "profile":
        return "Intervals of the spreads are from the profile likelihood."
    is_missing = fit.varcomp_intervals(level, "wald")["lower"].isna().any()
    has_profile = not fit.model.spec.smooths
    return (
        "Intervals of the spreads are Wald's"
        + ", and there is none near the boundary" * bool(is_missing)
        + "; varcomp_intervals() gives the profile's" * has_profile
        + "."
    )


def measures(fit: FitResult) -> list[str]:
    family, statistics = fit.family, fit.measures
    lines = [", ".join(_constants(fit))] if fit.aux else []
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
    if not math.isnan(fit.loglik):
        criteria = f"AIC: {fit.aic:.2f}, BIC: {fit.bic:.2f}"
        if not fit.estimator.method.is_restricted:
            lines.append(f"Log-likelihood: {fit.loglik:.2f}, {criteria}")
        elif math.isnan(fit.maximal_loglik):
            lines.append(f"Restricted log-likelihood: {fit.loglik:.2f}, and by it {criteria}")
        else:
            lines.append(f"Restricted log-likelihood: {fit.loglik:.2f}; by maximum likelihood, {criteria}")
    return lines


def _constants(fit: FitResult) -> Iterator[str]:
    """The family's own parameters. As in R, a dispersion goes without its error."""
    has_errors = not fit.family.estimates_dispersion
    errors = fit.aux_intervals()["se"] if has_errors else {}
    for name, value in fit.aux.items():
        error = errors.get(name, math.nan)
        yield f"{name}: {number(value, 5)}" + ("" if math.isnan(error) else f" (se {number(error, 3)})")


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
