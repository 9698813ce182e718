"""`lf.fit`."""

from collections.abc import Sequence
from typing import Any

from linkfit.api.options import checks_options
from linkfit.data.partitions import Whole
from linkfit.data.sources import Source, open_data
from linkfit.design.cuda import using_device
from linkfit.families import find_family
from linkfit.families.base import Family
from linkfit.families.links import Link
from linkfit.fitted import Fit
from linkfit.inference.estimators.methods import choose_estimator, find_errors, find_method
from linkfit.inference.estimators.solution import Method
from linkfit.matched.fitted import MatchedFit
from linkfit.model.matching import tables_of_whole_sets
from linkfit.model.problem import Problem
from linkfit.model.specification import Roles, Specification
from linkfit.numerics.threads import using_threads
from linkfit.results.fitting import solve
from linkfit.shrinkage.fitting import fit_penalized, formula_columns
from linkfit.shrinkage.penalty import ElasticNet


@checks_options
def fit(
    formula: str,
    data: Any,
    family: Family | str = "gaussian",
    link: Link | str | None = None,
    *,
    dispersion: str | None = None,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    subset: str | None = None,
    cov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    sampling_weights: str | None = None,
    strata: str | None = None,
    method: str | None = None,
    penalty: ElasticNet | None = None,
    quadrature: int | None = None,
    threads: int | None = None,
    stream: bool | None = None,
    device: str = "cpu",
) -> Fit:
    """Fit a regression by maximum likelihood.

    Parameters
    ----------
    formula
        Such as `"Deaths ~ Age + Sex"`, `"cbind(k, n - k) ~ dose"` or `"y ~ x + (1 + x | school)"`.
    data
        A pandas, Polars or Dask frame, an Arrow table, a dict of arrays, or a file's path.
    family
        For measurements "gaussian", "student_t", "gamma" or "inverse_gaussian"; for amounts with zeros "tweedie" or
        "compound_poisson"; for counts "poisson", "quasipoisson", "negbin", "negbin1", "truncated", "zero_inflated" or
        "hurdle"; for shares "binomial", "quasibinomial", "betabinomial" or "beta"; for categories "ordinal" or
        "multinomial". Or an object such as `lf.NegBin(theta=2)` or `lf.ZeroInflated("negbin", zero="x")`.
    link
        In place of the family's default, such as "probit" or `lf.Robit(df=4)`.
    dispersion
        A right side such as "x + (1 | g)", for the logarithm of the family's spread: `sigma`, `shape`, `theta`,
        `alpha` or `phi`, or an ordinal model's latent scale.
    exposure
        A column whose logarithm is added to the offset.
    weights
        A column of prior weights, as in R's `glm`. With a proportion as the outcome, the numbers of trials.
    frequencies
        A column that says how many times each row occurred.
    subset
        A condition that the rows to fit must meet, such as "age >= 18 & sex == 'F'".
    cov
        "model", or a sandwich: "HC0", "HC1" or "HC3". The default is "model", but "HC0" for fractional weights on
        single binary or categorical responses.
    cluster
        A column, or a list of two, by which to cluster the standard errors. In a survey, the sampling units.
    sampling_weights, strata
        Columns of a survey's design, from which the errors then come. Choose part of the sample with `subset=`.
    method
        "ml"; "firth" for mean bias reduction; "poisson" for a multinomial's Poisson form; or "reml".
        The default is "reml" for a Gaussian model with group-level terms, and otherwise "ml".
    penalty
        `lf.ElasticNet()` for the lasso, ridge regression or a mixture, by default at a cross-validated strength.
    quadrature
        Adaptive Gauss-Hermite points for a group effect, where 1 is Laplace's approximation. By default there
        are enough for a settled answer if the model has one scalar group effect, and otherwise 1.
    threads
        How many to use. The default is LINKFIT_THREADS, or else every core.
    stream
        Whether to read a file or LazyFrame in blocks at every pass. By default, only if it is large.
    device
        "cuda" runs the passes over the rows on an NVIDIA GPU (the cuda extra). It pays with hundreds of columns.

    Examples
    --------
    >>> deaths = lf.datasets.load("vadeaths")
    >>> fit = lf.fit("Deaths ~ Age + Region + Sex", deaths, family="poisson", exposure="Population")
    >>> fit.tidy(exponentiate=True)
    """
    source = open_data(data)
    spec = Specification.read(
        formula,
        find_family(family, link, dispersion),
        Roles(exposure, weights, frequencies, strata=strata, sampling_weights=sampling_weights).clustered(cluster),
        formula_columns(penalty, source.columns),
        subset,
    )
    with using_threads(threads), using_device(device):
        if penalty is None:
            result = _fit_unpenalized(source, spec, find_method(spec, method, quadrature), cov, stream)
        else:
            others = {"method": method, "quadrature": quadrature, "cov": cov, "strata": strata, "stream": stream}
            result = fit_penalized(source, spec, penalty, others)
    result.threads, result.inputs = threads, source.paths
    return result


def _fit_unpenalized(source: Source, spec: Specification, method: Method, cov: str | None, stream: bool | None) -> Fit:
    find_errors(spec, cov)  # refuse a bad option before the rows are read
    if spec.formula.set_columns:
        problem = Problem.read(spec, tables_of_whole_sets(source, spec, stream))
        return solve(MatchedFit, problem, choose_estimator(problem, method, cov))
    wanted, labels = spec.columns(), spec.label_columns
    tables = Whole(source.table(wanted, labels)) if method.needs_all_rows else source.tables(wanted, labels, stream)
    problem = Problem.read(spec, tables)
    return solve(Fit, problem, choose_estimator(problem, method, cov))
