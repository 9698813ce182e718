"""`lf.sample`."""

from typing import Any

from linkfit.data.partitions import Whole
from linkfit.data.sources import open_data
from linkfit.engines.mcmc.assignment import Priors
from linkfit.families import find_family
from linkfit.families.base import Family
from linkfit.families.links import Link
from linkfit.fitted import Posterior
from linkfit.model.problem import Problem
from linkfit.model.specification import Roles, Specification
from linkfit.numerics.threads import using_threads
from linkfit.results.sampling import Settings, draw


def sample(
    formula: str,
    data: Any,
    family: Family | str = "gaussian",
    link: Link | str | None = None,
    *,
    priors: Priors = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    sampler: str = "nuts",
    seed: Any = None,
    target_accept: float | None = None,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    threads: int | None = None,
) -> Posterior:
    """Draw from the posterior of any model that `lf.fit` takes and that has a likelihood.

    Parameters
    ----------
    formula, data, family, link, exposure, weights, frequencies, threads
        As in `lf.fit`.
    priors
        None for weakly informative ones scaled to the data, which `summary()` prints. "flat" for uniform on
        coefficients, group-level variances and correlations. Or a dict by parameter name or by class ("coef",
        "Intercept", "cutpoints", "sd", "cor"), which applies to the parameters as reported.
    chains, draws
        `draws` counts the kept draws of each chain.
    warmup
        Discarded draws of each chain: by default 250 for NUTS, and as many as `draws` for Metropolis.
    sampler
        "nuts", or "metropolis" for a random walk scaled by the normal approximation.
    seed
        The same seed gives the same draws, whatever the number of threads.
    target_accept
        The acceptance rate that NUTS aims for. By default it is raised, and the run repeated, if the checks fail.

    Examples
    --------
    >>> cattle = lf.datasets.load("cbpp")
    >>> formula = "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)"
    >>> lf.sample(formula, cattle, "binomial", priors={"sd": lf.HalfNormal(1)}, seed=1).summary()
    """
    source = open_data(data)
    spec = Specification.read(formula, find_family(family, link), Roles(exposure, weights, frequencies), source.columns)
    with using_threads(threads):
        problem = Problem.read(spec, Whole(source.table(spec.columns())))
        result = draw(Posterior, problem, Settings(priors, chains, draws, warmup, sampler, seed, target_accept))
    result.threads, result.inputs = threads, source.paths
    return result
