"""Signs that a fit's model does not suit its data, which both the summary and the report give."""

import numpy as np
import scipy

from linkfit.families import with_likelihood
from linkfit.inference.overdispersion import shows_spread
from linkfit.results.fit import FitResult
from linkfit.results.notes import Remark

_MARKED_UNDERDISPERSION = 0.7  # a ratio below this, and unlikely by chance
# The least number of levels, and the most rows in each, at which their coefficients bias the others materially.
# With m rows a level the bias is about 1 / m of a slope, and more levels make that large beside its error.
_TINY_LEVELS = ((10, 10), (100, 25))


def dispersion_remarks(fit: FitResult) -> list[Remark]:
    """The ratio of Pearson's statistic to its degrees of freedom, and what to do if it is far from 1."""
    family, statistics = fit.family, fit.measures
    if family.estimates_dispersion or not shows_spread(family, statistics) or statistics.df_resid <= 0:
        return []
    test = fit.overdispersion()
    assert test.ratio is not None
    stated = f"Dispersion ratio (Pearson's X² / df): {test.ratio:.3g}"
    if not fit.estimator.errors.uses_likelihood:
        return [Remark(f"{stated}. The standard errors do not rest on it.")]
    ratio = Remark(f"{stated}, p = {test.pvalue:.3g} for overdispersion.")
    if test.pvalue < 0.05:
        wider = with_likelihood(family.wider or ()) if statistics.points else family.wider or ()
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


def incidental_parameters(fit: FitResult) -> Remark | None:
    """Whether single binary or categorical responses have a coefficient for each of many tiny sets of rows."""
    family, blocks = fit.family, [block for block in fit.model.parameter_table.blocks if block.kind == "slope"]
    factors = [block for block in blocks if block.term.cells > 1 and not block.term.players]
    if not (family.has_trials and factors) or fit.measures.grouped_trials or fit.estimator.method.is_penalized:
        return None
    widest = max(factors, key=lambda block: block.term.cells)
    positions = fit.model.parameter_table.positions[widest.coefficients]
    levels = int(np.count_nonzero(fit.findings.estimated[positions])) + 1
    is_tiny = any(levels >= least and fit.nobs < most * levels for least, most in _TINY_LEVELS)
    if not is_tiny or all(block.key == widest.key for block in blocks):
        return None
    name = widest.term.name
    cure = f"write strata({name}) in its place, with the binomial logit; otherwise " if family.is_binomial else ""
    return Remark(
        f"{name} has {levels:,} levels of about {fit.nobs / levels:.2g} rows each. A coefficient for each of them "
        "inflates the other coefficients, to twice their size with two rows a level, however many levels there are.",
        f"{'For matched sets or fixed effects, ' * bool(cure)}{cure}{'use' if cure else 'Use'} (1 | {name}).",
    )
