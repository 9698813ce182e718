"""From a problem to a posterior: the sampler's settings, its runs, and their checks."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from linkfit import limits
from linkfit.engines.laplace.fitting import groups_of
from linkfit.engines.mcmc.approximation import Surface, approximate
from linkfit.engines.mcmc.assignment import Priors, assign_priors
from linkfit.engines.mcmc.propriety import check_proper
from linkfit.engines.mcmc.unconstrained import Unconstrained
from linkfit.errors import ConvergenceWarning, FormulaError, OptionError, check_choice, warn
from linkfit.inference.arguments import check_count, generator
from linkfit.inference.estimability import unseen_direction
from linkfit.inference.estimate import Draws, Sampled
from linkfit.inference.mixing import LEAST_ESS
from linkfit.model.parameter_table import spelled
from linkfit.model.problem import Problem
from linkfit.progress import progress
from linkfit.results.posterior import PosteriorResult, Sampling

SomePosterior = TypeVar("SomePosterior", bound=PosteriorResult)

_WARMUP = 250
# If the checks fail, NUTS goes on from where it stands: (the acceptance to aim for, thinning).
_RETRIES = ((0.95, 2), (0.99, 4))


class Settings(NamedTuple):
    priors: Priors = None
    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    sampler: str = "nuts"
    seed: Any = None
    target_accept: float | None = None

    def check(self) -> None:
        check_choice("sampler", self.sampler, ("nuts", "metropolis"))
        check_count("chains", self.chains)
        if self.chains > limits.CHAINS:
            raise OptionError(
                f"chains={self.chains:,} is more than the limit of {limits.CHAINS}. Take more draws instead."
            )
        check_count("draws", self.draws, self.chains, least=4)
        check_count("warmup", self.warmup or 0, self.chains, least=0)
        if self.target_accept is not None and not (
            isinstance(self.target_accept, float) and 0 < self.target_accept < 1
        ):
            raise OptionError(f"target_accept must be between 0 and 1, such as 0.95, not {self.target_accept!r}.")


def draw(kind: Callable[..., SomePosterior], problem: Problem, settings: Settings) -> SomePosterior:
    """Sample, check, try again with smaller steps if need be, and warn if that does not help either."""
    settings.check()
    model, family, rng = problem.model, problem.family, generator(settings.seed)
    if family.is_quasi:
        raise OptionError(f"The {family.name} family has no likelihood, so no posterior. {family.way_out}")
    effects = sum(
        len(grouping.effects) * (len(grouping.levels) + len(grouping.effects)) for grouping in model.groupings
    )
    walks = settings.sampler == "metropolis"
    warmup = settings.warmup if settings.warmup is not None else settings.draws if walks else _WARMUP
    check_count("draws", settings.draws, settings.chains * (model.parameter_table.size + effects + 6))
    check_count("warmup", warmup, settings.chains * (model.parameter_table.size + effects + 6), least=0)
    limits.check_dense(model.parameter_table.size)
    groups = groups_of(problem) if model.groupings else []
    assignment = assign_priors(problem, groups, settings.priors)
    space = Unconstrained(problem, groups, assignment)
    if not space.size:
        raise FormulaError("The model has no parameter to sample. Add an intercept.")
    surface = Surface(problem, groups, space)
    check_proper(surface, assignment)
    found = approximate(surface, exactly=walks)

    from linkfit.engines.mcmc.chains import Chains, statistics_of
    from linkfit.engines.mcmc.wiring import Wiring

    wiring = Wiring(problem.likelihood, problem.batches.part, groups, space, found)
    chains = Chains(
        wiring, rng, settings.chains, walks, walled=problem.likelihood.softens or bool(family.nonparallel_terms)
    )
    priors = [(spelled(name), prior) for name, prior in assignment.describe()]
    attempts = [(settings.target_accept or (0.85 if groups else 0.8), 1)]
    if not walks and settings.target_accept is None:
        attempts += _RETRIES
    for attempt, (acceptance, thin) in enumerate(attempts):
        length = max(warmup, _WARMUP) * thin if attempt else warmup
        with progress("Sampling again" if attempt else "Sampling", settings.chains * (length + settings.draws)) as tick:
            chains.warm_up(length, acceptance, tick)
            run = chains.sample(settings.draws, thin, tick)
        values = Draws(*wiring.split(run.draws.reshape(-1, wiring.recorded)))
        common = (model, problem.identified.basis, problem.identified.free, None)
        sampled = Sampled(*common, values, settings.chains, unseen=unseen_direction(problem))
        sampling = Sampling(settings.sampler, length, thin, priors, statistics_of(run.reports))
        result = kind(sampled, sampling, problem.census.nobs, problem.census.omitted, problem)
        # So few draws would fail the checks however well they were made.
        if result.converged or (settings.chains * settings.draws < 2 * LEAST_ESS and not result.diverges):
            break
    if not result.converged:
        warn(result.verdict(), ConvergenceWarning)
    return result
