"""Signs that a fit's model does not suit its data, which both the summary and the report give."""

import numpy as np
import scipy

from linkfit.errors import listing
from linkfit.families import with_likelihood
from linkfit.formula.syntax import quoted
from linkfit.inference.estimators.sandwiches import Clustered, RowSandwich
from linkfit.inference.testing.overdispersion import shows_spread
from linkfit.results.fit import FitResult
from linkfit.results.notes import Remark
from linkfit.results.pooled import PooledResult

_MARKED_UNDERDISPERSION = 0.7  # a ratio below this, and unlikely by chance
# The least number of levels, and the most rows in each, at which their coefficients bias the others materially.
# With m rows a level the bias is about 1 / m of a slope, and more levels make that large beside its error.
_TINY_LEVELS = ((10, 10), (100, 25))
# Below about these numbers of clusters, or of observations for each parameter, over 7.5% of 5% tests reject.
_FEW_CLUSTERS = 30
_ROWS_FOR_HC0, _ROWS_FOR_A_SPREAD, _ROWS_FOR_TAILS = 15, 10, 20
# A curve is smoothed nearly straight below these degrees of freedom; its band holds its level above them.
_NEARLY_STRAIGHT = 3
_ROWS_FOR_A_BEND = 20  # for each coefficient, at which a bend worth having is seldom missed


def dispersion_remarks(fit: FitResult) -> list[Remark]:
    """The ratio of Pearson's statistic to its degrees of freedom, and what to do if it is far from 1."""
    family, statistics = fit.family, fit.measures
    if family.estimates_dispersion or not shows_spread(family, statistics) or statistics.df_resid <= 0:
        return []
    if isinstance(fit, PooledResult):  # it has no residuals
        return []
    test = fit.overdispersion()
    assert test.ratio is not None
    stated = f"Dispersion ratio (Pearson's X² / df): {test.ratio:.3g}"
    if not fit.estimator.errors.uses_likelihood:
        return [Remark(f"{stated}. The standard errors do not rest on it.")]
    ratio = Remark(f"{stated}, p = {test.pvalue:.3g} for overdispersion.")
    if test.pvalue < 0.05:
        wider = with_likelihood(family.wider) if statistics.points else family.wider
        families = [*map(repr, wider), *filter(None, [family.wider_form])]
        others = ["more terms"] if statistics.points else ["cov='HC0'", "more terms"]
        finding = (
            "Overdispersion: the counts vary more than this model allows, so its standard errors may be too small."
        )
        return [ratio, Remark(finding, f"Try {' or '.join([f'family={each}' for each in families] or others)}.")]
    is_under = test.ratio < _MARKED_UNDERDISPERSION and scipy.special.chdtr(test.df, test.statistic) < 0.1
    if is_under and test.pvalue > 0.8 and family.narrower and not statistics.points:
        finding = (
            "Underdispersion: the counts vary less than this model assumes, so its standard errors may be too large."
        )
        return [ratio, Remark(finding, f"Try family={family.narrower!r}.")]
    return [ratio]


def small_sample(fit: FitResult) -> Remark | None:
    """Whether the sample is so small that the fit's tests reject too often, as docs/calibration.md shows."""
    errors, family, statistics = fit.estimator.errors, fit.family, fit.measures
    rows_each = fit.nobs / max(statistics.parameters, 1)
    if isinstance(errors, Clustered):
        if min(errors.clusters, default=_FEW_CLUSTERS) >= _FEW_CLUSTERS:
            return None
        fewest = errors.columns[errors.clusters.index(min(errors.clusters))]
        return Remark(
            f"The sample of {min(errors.clusters)} clusters is too small for the tests of predictors that vary mostly "
            "between clusters, which reject too often.",
            f"For those, use (1 | {fewest}) in place of cluster=.",
        )
    few = f"The sample is too small, at {rows_each:.2g} observations for each parameter"
    if isinstance(errors, RowSandwich):
        is_small = errors.kind == "HC0" and rows_each < _ROWS_FOR_HC0
        return Remark(f"{few}, so these errors are too small.", "Use cov='HC3'.") if is_small else None
    spreads = [each for each in family.parameters[len(family.main_parameters) :] if each.kind != "coefficient"]
    has_z = errors.uses_likelihood and fit.estimate.covariance.df.value == np.inf and not statistics.points
    if not (has_z and spreads) or family.is_categorical:
        return None
    if rows_each < (_ROWS_FOR_TAILS if any(each.kind == "tails" for each in spreads) else _ROWS_FOR_A_SPREAD):
        finding = f"{few}, for z tests that take {spreads[0].name} as known, so the intervals are too narrow."
        return Remark(finding, "Use lf.sample, which allows for the doubt about it.")
    return None


def straightened_smooths(fit: FitResult) -> Remark | None:
    """Whether a small sample may have hidden a bend, for which the band of a nearly straight curve has no room."""
    if not fit.smooth_tests or fit.nobs >= _ROWS_FOR_A_BEND * fit.model.parameter_table.size:
        return None
    straight = fit.smooths.index[fit.smooths["edf"] < _NEARLY_STRAIGHT]
    if straight.empty:
        return None
    return Remark(
        f"The sample is too small to show a weak bend in {listing(straight)}, and if there is one the bands and "
        "the predictions' intervals are too narrow.",
        "For intervals that allow for it, use a spline with no penalty, such as ns(x, 5).",
    )


def incidental_parameters(fit: FitResult) -> Remark | None:
    """Whether single binary or categorical responses have a coefficient for each of many tiny sets of rows."""
    family, blocks = fit.family, [block for block in fit.model.parameter_table.blocks if block.kind == "slope"]
    factors = [block for block in blocks if block.term.cells > 1 and not block.term.players]
    if not (family.has_trials and factors) or fit.measures.grouped_trials or fit.estimator.method.is_penalized:
        return None
    widest = max(factors, key=lambda block: block.term.cells)
    positions = fit.model.parameter_table.positions[widest.coefficients]
    levels = int(np.count_nonzero(fit.estimate.estimated[positions])) + 1
    is_tiny = any(levels >= least and fit.nobs < most * levels for least, most in _TINY_LEVELS)
    if not is_tiny or all(block.key == widest.key for block in blocks):
        return None
    nodes = [fit.model.spec.variables[variable] for variable in widest.term.term]
    columns = list(dict.fromkeys(quoted(column) for node in nodes for column in node.names()))
    name = ":".join(columns)
    advice = f"Use (1 | {name})."
    if family.is_binomial:
        advice = (
            f"For matched sets or fixed effects, write strata({', '.join(columns)}) in its place, with the binomial "
            f"logit; otherwise use (1 | {name})."
        )
    return Remark(
        f"{name} has {levels:,} levels of about {fit.nobs / levels:.2g} rows each. A coefficient for each of them "
        "inflates the other coefficients, to twice their size with two rows a level, however many levels there are.",
        advice,
    )
