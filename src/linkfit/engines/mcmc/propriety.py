"""Refuse flat priors where they leave the posterior improper."""

from dataclasses import replace
from itertools import chain

import numpy as np

from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.mode import Mode
from linkfit.engines.mcmc.approximation import LogPosterior
from linkfit.engines.mcmc.assignment import PriorAssignment
from linkfit.engines.separation import signs
from linkfit.engines.single_level.maximum import maximize
from linkfit.errors import FitError, listing
from linkfit.model.parameter_table import spelled
from linkfit.model.priors import Flat, FlatVariance
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns
from linkfit.terms.penalty import Spread

_WAY_OUT = "Use the default priors, or proper ones such as lf.Normal and lf.HalfNormal."


def check_proper(surface: LogPosterior, assignment: PriorAssignment) -> None:
    """Refuse a flat prior along which the likelihood does not fall fast enough to be integrated."""
    problem = surface.problem
    _check_limits(problem, assignment)
    if plateau := problem.family.plateau:
        for each in chain(assignment.coefficients, *assignment.spreads):
            if each.prior.is_flat:
                raise FitError(
                    f"A flat prior for {each.name} can leave the posterior improper: {plateau}, the "
                    f"{problem.family.name} likelihood does not fall to 0. {_WAY_OUT}"
                )
    flat = np.array([each.position for each in assignment.coefficients if isinstance(each.prior, Flat)], int)
    if len(flat):
        _check_separation(surface, flat)
    if surface.marginal is None:
        return
    mode = None
    for f, (group, assigned) in enumerate(zip(surface.marginal.groups, assignment.spreads, strict=True)):
        for parameter, each in zip(group.penalty.free, assigned, strict=True):
            if isinstance(parameter, Spread) and each.prior.is_flat:
                a = parameter.effect
                mode = mode or surface.marginal.mode(*surface.marginal.unpack(surface.natural(surface.start())[0]))
                # Far out, the likelihood falls as sd to the power of -(informative groups - flat coefficients).
                needed = 2 + isinstance(each.prior, FlatVariance) + _absorbed(surface.marginal, mode, f, a, flat)
                if (count := _informative(surface.marginal, group, a)) < needed:
                    raise FitError(
                        f"The posterior is improper: a flat prior for {each.name} needs at least {needed} informative "
                        f"levels of {problem.model.groupings[f].name!r}, and there are {count}. {_WAY_OUT}"
                    )


def _check_limits(problem: Problem, assignment: PriorAssignment) -> None:
    """Refuse a flat prior along which a parameter such as theta can run off to a simpler family."""
    flat = {each.position for each in assignment.every if each.prior.is_flat}
    for entry in problem.parameter_table.entries() if flat else ():
        parameter = problem.family.parameters[entry.predictor]
        # A constant's prior is flat on its own scale, which has room without end only upward.
        unbounded = [each for each in parameter.limits if each.side > 0 or entry.kind != "constant"]
        if entry.position in flat and unbounded and parameter.kind != "power":
            raise FitError(
                f"The posterior is improper: as {spelled(entry.name)} {'grows' if unbounded[0].side > 0 else 'falls'}, "
                f"the likelihood tends to that of the {unbounded[0].family} family and not to 0. {_WAY_OUT}"
            )


def _check_separation(surface: LogPosterior, flat: Array) -> None:
    problem = surface.problem
    proper = ~np.isin(problem.parameter_table.positions, flat)
    try:
        separation = maximize(problem.without(proper) if proper.any() else problem).separation
    except FitError:
        return  # the search for the posterior's mode will tell
    if separation is not None:
        names = np.flatnonzero(signs(separation.edges)[problem.parameter_table.positions] != 0)
        raise FitError(
            f"The posterior is improper: the likelihood does not fall as "
            f"{listing(problem.parameter_table.names[i] for i in names)} go to infinity (separation). {_WAY_OUT}"
        )


def _informative(marginal: Marginal, group: GroupColumns, effect: int) -> int:
    """The levels whose likelihood vanishes as this effect goes to either infinity."""
    batch, likelihood, j = marginal.batch, marginal.likelihood, group.predictors[effect]
    blocked = np.zeros((2, group.levels), bool)
    for bound in likelihood.family.all_bounds(batch.outcome, [np.float64(0)] * len(likelihood.predictors)):
        pull = np.broadcast_to(bound.signs.get(j, 0) * bound.rows * group.values[effect], batch.design.rows)
        for codes, sign in ((group.codes, 1), (group.against, -1)):
            if codes is not None:
                blocked[0, codes[sign * pull > 0]] = blocked[1, codes[sign * pull < 0]] = True
    return int(blocked.all(axis=0).sum())


def _absorbed(marginal: Marginal, mode: Mode | None, factor: int, effect: int, flat: Array) -> int:
    """How many dimensions of the flat coefficients this effect can stand in for; one for abilities' common level."""
    if mode is None or not len(flat):
        return int(marginal.groups[factor].against is not None)
    # The curvature must be that at the mode itself, since nearly all of it is about to cancel.
    *_, stacks = mode.system.evaluate(mode.effects, marginal.batch.design.predictors(mode.fixed), marginal.batch.data)
    logdets = []
    for stretch in (1e2, 1e3):
        roots, u = [root.copy() for root in mode.roots], mode.u.copy()
        roots[factor][effect] *= stretch
        mode.system.split(u)[factor][effect] /= stretch
        if (factorized := mode.system.factorize(roots, stacks, 0.0, mode.precisions)) is None:
            return 1
        information = marginal.fixed_curvature(replace(mode, roots=roots, u=u, factor=factorized)).information
        logdets.append(np.linalg.slogdet(information[np.ix_(flat, flat)]).logabsdet)
    return round((logdets[0] - logdets[1]) / np.log(100)) + (marginal.groups[factor].against is not None)
