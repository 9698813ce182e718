"""`lf.pool`."""

from collections.abc import Iterable, Mapping

from linkfit.errors import OptionError
from linkfit.fitted import Fit, Fits, Pooled
from linkfit.matched.fitted import MatchedFit, MatchedPooled


def pool(fits: Iterable[Fit]) -> Pooled:
    """Combine the fits of one model to multiply imputed data, by Rubin's rules.

    The degrees of freedom are Barnard and Rubin's. They start from each fit's own, or from its `df_resid` where its
    tests are z.

    Parameters
    ----------
    fits
        A result of `lf.fit` for each completed copy of the data, or the result of `lf.fit_each` by the copies' number.

    Examples
    --------
    >>> pooled = lf.pool([lf.fit("y ~ x + g", part) for _, part in imputed.groupby("imputation")])
    >>> pooled.tidy()
    """
    if isinstance(fits, Fits) and len(fits.failed):
        raise OptionError("Some imputations have no fit, and the others alone would be biased. See .failed.")
    given = list(fits.values() if isinstance(fits, Mapping) else fits) if isinstance(fits, Iterable) else [fits]
    if strays := [each for each in given if type(each) not in (Fit, MatchedFit)]:
        raise OptionError(f"lf.pool takes a list of results of lf.fit, not a {type(strays[0]).__name__}.")
    if len(given) < 2:
        raise OptionError(f"lf.pool needs the fits of at least two imputations, and was given {len(given)}.")
    if isinstance(first := given[0], MatchedFit):
        return MatchedPooled(given, set_counts=first.set_counts)
    return Pooled(given)
