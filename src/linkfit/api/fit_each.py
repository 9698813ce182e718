"""`lf.fit_each`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from linkfit.api.options import checks_options
from linkfit.data.sources import open_data
from linkfit.data.table import check_columns
from linkfit.errors import FormulaError, OptionError, check_names
from linkfit.families import find_family
from linkfit.families.base import Family
from linkfit.families.links import Link
from linkfit.fitted import Fit, Fits
from linkfit.inference.estimators.methods import find_errors, find_method
from linkfit.model.specification import Roles, Specification
from linkfit.numerics.threads import using_threads
from linkfit.results.each import DividedRows, fit_every_level


@checks_options
def fit_each(
    formula: str,
    data: Any,
    family: Family | str = "gaussian",
    link: Link | str | None = None,
    *,
    by: str,
    dispersion: str | None = None,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    subset: str | None = None,
    cov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    method: str | None = None,
    threads: int | None = None,
) -> Fits:
    """Fit one model to each level of a column, with the numbers that `lf.fit` gives on that level's rows alone.

    The other options are those of `lf.fit`. A level that has no fit is listed in `failed`, and stops no other.

    Parameters
    ----------
    by
        The column that divides the rows, such as "gene" or "shop".

    Examples
    --------
    >>> fits = lf.fit_each("Deaths ~ Sex", lf.datasets.load("vadeaths"), "poisson", by="Age", exposure="Population")
    >>> fits.tidy(exponentiate=True)
    """
    check_names(by=by, required=True)
    source = open_data(data)
    check_columns([by], source.columns)
    chosen = find_family(family, link, dispersion)
    roles = Roles(exposure=exposure, weights=weights, frequencies=frequencies).clustered(cluster)
    spec = Specification.read(formula, chosen, roles, source.columns, subset)
    with suppress(FormulaError):  # a dot does not stand for the dividing column, though the formula may name it
        spec = Specification.read(formula, chosen, roles, [name for name in source.columns if name != by], subset)
    if spec.formula.set_columns:
        raise OptionError("lf.fit_each takes no strata(). Call lf.fit for each level, with subset=.")
    found = find_method(spec, method)
    find_errors(spec, cov)  # refuse a bad option before the rows are read
    with using_threads(threads):
        table = source.table(list(dict.fromkeys([*spec.columns(), by])), spec.label_columns | {by})
        divided = DividedRows(Fit, spec, found, cov, table, by)
        fits = Fits(divided, fit_every_level(divided), threads)
    fits.inputs = source.paths
    return fits
