"""`lf.sample`."""

from typing import Any

from linkfit.api.options import checks_options
from linkfit.data.partitions import Whole
from linkfit.data.sources import open_data
from linkfit.engines.mcmc.assignment import Priors
from linkfit.families import find_family
from linkfit.families.base import Family
from linkfit.families.links import Link
from linkfit.fitted import Posterior
from linkfit.matched.fitted import MatchedPosterior
from linkfit.matched.group_terms import check_effects_vary
from linkfit.model.problem import Problem
from linkfit.model.specification import Roles, Specification
from linkfit.numerics.threads import using_threads
from linkfit.results.sampling import draw
from linkfit.results.settings import SamplerSettings


@checks_options
def sample(
    formula: str,
    data: Any,
    family: Family | str = "gaussian",
    link: Link | str | None = None,
    *,
    priors: Priors = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    sampler: str = "nuts",
    seed: Any = None,
    target_accept: float | None = None,
    prior_only: bool = False,
    dispersion: str | None = None,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    subset: str | None = None,
    threads: int | None = None,
) -> Posterior:
    """Draw from the posterior of any model that `lf.fit` takes and that has a likelihood.

    Parameters
    ----------
    formula, data, family, link, dispersion, exposure, weights, frequencies, subset, threads
        As in `lf.fit`.
    priors
        None for weakly informative ones scaled to the data, which `summary()` prints. "flat" for uniform on
        coefficients, group-level variances and correlations. Or a dict by parameter, by term or by class ("coef",
        "Intercept", "cutpoints", "sd", "cor"), which applies to the parameters as reported.
    chains, draws
        `draws` counts the kept draws of each chain, by default 1000.
    warmup
        Discarded steps of each chain: by default 250 for NUTS.
    sampler
        "nuts", or "metropolis" for a random walk scaled by the normal approximation. By default that is thinned until
        it passes the checks. Given `draws`, it keeps every step, after as many again of warm-up.
    seed
        The same seed gives the same draws, whatever the number of threads.
    target_accept
        The acceptance rate that NUTS aims for. By default it is raised, and the run repeated, if the checks fail.
    prior_only
        Draw from the prior alone, to see with `simulate`, `check` and plots what data it expects.

    Examples
    --------
    >>> cattle = lf.datasets.load("cbpp")
    >>> formula = "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)"
    >>> lf.sample(formula, cattle, "binomial", priors={"sd": lf.HalfNormal(1)}, seed=1).summary()
    """
    source = open_data(data)
    spec = Specification.read(
        formula, find_family(family, link, dispersion), Roles(exposure, weights, frequencies), source.columns, subset
    )
    with using_threads(threads):
        problem = Problem.read(spec, Whole(source.table(spec.columns(), spec.label_columns)))
        if spec.formula.set_columns:
            check_effects_vary(problem)
        kind = MatchedPosterior if spec.formula.set_columns else Posterior
        result = draw(
            kind, problem, SamplerSettings(priors, chains, draws, warmup, sampler, seed, target_accept, prior_only)
        )
    result.threads, result.inputs = threads, source.paths
    return result
