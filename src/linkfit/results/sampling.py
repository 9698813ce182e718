"""From a problem to a posterior: the sampler's runs, and their checks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from linkfit import limits
from linkfit.engines.laplace.fitting import groups_of
from linkfit.engines.mcmc.approximation import LogPosterior, approximate
from linkfit.engines.mcmc.assignment import AssignedPrior, assign_priors
from linkfit.engines.mcmc.prior_only import UnobservedProblem
from linkfit.engines.mcmc.propriety import check_proper
from linkfit.engines.mcmc.samplers import SAMPLERS
from linkfit.engines.mcmc.smooth_evidence import SmoothEvidence
from linkfit.engines.mcmc.unconstrained import UnconstrainedSpace
from linkfit.errors import ConvergenceWarning, FormulaError, OptionError, warn
from linkfit.inference.arguments import check_count, generator
from linkfit.inference.checking.mixing import LEAST_ESS
from linkfit.inference.estimability import find_null_direction
from linkfit.inference.estimate import Draws, SampledEstimate
from linkfit.model.parameter_table import spelled
from linkfit.model.problem import Problem
from linkfit.progress import progress
from linkfit.results.posterior import PosteriorResult, Sampling
from linkfit.results.settings import SamplerSettings

_STATISTICS = 6  # that the sampler records with each draw

SomePosterior = TypeVar("SomePosterior", bound=PosteriorResult)


def draw(
    kind: Callable[..., SomePosterior],
    problem: Problem,
    settings: SamplerSettings,
    defaults: Sequence[AssignedPrior] = (),
) -> SomePosterior:
    """Sample, check, run again if the checks fail, and warn if that does not help either.

    `defaults` are the priors of coefficients for which the settings state none, in place of a regression's.
    """
    settings.check()
    model, family, rng = problem.model, problem.family, generator(settings.seed)
    if family.is_quasi:
        raise OptionError(f"The {family.name} family has no likelihood, so no posterior. {family.likelihood_advice}")
    effects = sum(
        len(grouping.effects) * (len(grouping.levels) + len(grouping.effects)) for grouping in model.groupings
    )
    numbers_per_step = settings.chains * (model.parameter_table.size + effects + _STATISTICS)
    check_count("draws", settings.kept, numbers_per_step)
    check_count("warmup", settings.warmup or 0, numbers_per_step, least=0)
    limits.check_dense(model.parameter_table.size)
    groups = groups_of(problem) if model.groupings else []
    assignment = assign_priors(problem, groups, settings.priors, defaults)
    target = UnobservedProblem.of(problem, assignment) if settings.prior_only else problem
    sampler = SAMPLERS[settings.sampler]
    smooths = SmoothEvidence.none(problem) if settings.prior_only else SmoothEvidence.of(problem)
    space = UnconstrainedSpace(problem, groups, assignment, smooths)
    if not (space.size or groups):
        raise FormulaError("The model has no parameter to sample. Add an intercept.")
    surface = LogPosterior(target, groups, space)
    check_proper(surface, assignment)
    found = approximate(surface, exactly=sampler.is_random_walk)

    # These load Numba, which a refusal above need not wait for.
    from linkfit.engines.mcmc.chains import Chains, statistics_of
    from linkfit.engines.mcmc.wiring import DensityLayout

    wiring = DensityLayout(target.likelihood, target.batches.part, groups, space, found)
    chains = Chains(
        wiring,
        rng,
        settings.chains,
        sampler.is_random_walk,
        walled=problem.likelihood.has_edge or bool(family.nonparallel_terms),
    )
    priors = [(spelled(name), prior) for name, prior in assignment.describe()]
    schedules = sampler.schedules(
        wiring.size, bool(groups or space.curves), settings.draws, settings.warmup, settings.target_accept
    )
    divergences = 0
    for attempt, schedule in enumerate(schedules):
        warmup, thin, acceptance = schedule.after(divergences)
        steps = settings.chains * (warmup + settings.kept * thin)
        with progress("Sampling again" if attempt else "Sampling", steps) as tick:
            chains.warm_up(warmup, acceptance, tick)
            run = chains.sample(settings.kept, thin, tick)
        recorded = run.draws.reshape(-1, wiring.recorded)
        values = Draws(*wiring.split(recorded))
        smoothness = recorded[:, -len(smooths.spreads) :] if space.curves else None
        common = (model, problem.identified.basis, space.estimated, None)
        sampled = SampledEstimate(
            *common, values, settings.chains, smoothness, null_direction=find_null_direction(problem)
        )
        sampling = Sampling(settings.sampler, warmup, thin, priors, statistics_of(run.reports), settings.prior_only)
        result = kind(sampled, sampling, problem.data_summary.nobs, problem.data_summary.omitted, problem)
        # So few draws would fail the checks however well they were made.
        if result.converged or (settings.chains * settings.kept < 2 * LEAST_ESS and not result.diverges):
            break
        divergences = result.divergences
    if not result.converged:
        warn(result.verdict(), ConvergenceWarning)
    return result
