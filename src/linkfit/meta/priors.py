"""The default priors of a review. They are proper, and do not depend on a moderator's origin or unit."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from linkfit.engines.mcmc.assignment import AssignedPrior, Priors
from linkfit.errors import FitError
from linkfit.meta.measures import BINOMIAL, POISSON
from linkfit.meta.plan import AnalysisPlan
from linkfit.meta.specification import coefficient_weights, modelled_studies, study_table
from linkfit.meta.studies import Studies
from linkfit.model.priors import HalfNormal, Normal, Prior
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_SLOPE_WIDTH = 2.5  # how far one standard deviation of a moderator may move a study, in the part's own unit


class Scale(NamedTuple):
    """The priors of one part of a study, its level or its effect: of their mean, and of their spread."""

    mean: Normal
    spread: HalfNormal
    unit: float = 1.0


LOG_RATIO = Scale(Normal(0, 2.5), HalfNormal(1))  # also of a standardized difference
LOG_ODDS = Scale(Normal(0, 5), HalfNormal(2))
FISHER_Z = Scale(Normal(0, 1), HalfNormal(0.5), 0.5)


def scale_of_effects(effects: Array, variances: Array) -> Scale:
    """For effects whose unit is the user's own."""
    noise = variances.mean()
    size = 2 * float(np.sqrt((effects**2).mean() + noise))
    return Scale(Normal(0, 2.5 * size), HalfNormal(2 * float(np.sqrt(effects.var(ddof=1) + noise))), size)


def _scales(studies: Studies, plan: AnalysisPlan) -> dict[str, Scale]:
    measure, level = plan.measure, LOG_ODDS
    if measure.parts == POISSON:  # a log rate depends on the unit of time, so its prior is centred on the data's
        arms = studies.arms
        centre = studies.effects.mean() if arms is None else np.log(arms[:, 0].sum() / arms[:, 1].sum() or 1.0)
        level = LOG_ODDS._replace(mean=Normal(round(float(centre), 2), LOG_ODDS.mean.scale))
    if measure.arms == 1:
        return {"effect": level if measure.has_counts else FISHER_Z}
    if measure.is_ratio or measure.name == "SMD":
        return {"level": level, "effect": LOG_RATIO} if plan.is_bivariate else {"effect": LOG_RATIO}
    return {"effect": scale_of_effects(studies.effects, studies.variances)}


def review_priors(problem: Problem, studies: Studies, plan: AnalysisPlan) -> tuple[Priors, list[AssignedPrior]]:
    """The stated priors with the spreads' defaults filled in, and the coefficients' defaults."""
    studies, stated = modelled_studies(studies, plan), plan.settings.priors
    if stated == "flat" and plan.is_bivariate:
        _check_informative(studies)
    scales = _scales(studies, plan)
    spreads = {f"sd_{part}": scale.spread for part, scale in scales.items()}
    if plan.cluster:
        spreads["sd_cluster"] = scales["effect"].spread
    classes = {"mean_level": ("Intercept", "coef"), "mean_effect": ("coef", "Intercept")}
    means = {name: keys for name, keys in classes.items() if name in problem.parameter_table.names}
    defaults = [each for part, scale in scales.items() for each in _coefficients(problem, studies, part, scale)]
    return with_defaults(stated, spreads, means), defaults


def with_defaults(stated: Priors, spreads: Mapping[str, Prior], classes: Mapping[str, Sequence[str]] = {}) -> Priors:
    """Add the spreads' defaults, and give each name in `classes` the prior of the first of its classes that has one."""
    if not (stated is None or isinstance(stated, Mapping)):
        return stated
    given = dict(stated or {})
    by_class = {name: given[key] for name, keys in classes.items() for key in reversed(keys) if key in given}
    defaults: dict[Any, Prior] = {} if "sd" in given else dict(spreads)
    return defaults | by_class | given


def _coefficients(problem: Problem, studies: Studies, part: str, scale: Scale) -> list[AssignedPrior]:
    """The mean's prior holds at the moderators' means. A slope's is scaled to what the others leave of its column."""
    table = problem.parameter_table
    blocks = [block for block in table.blocks if block.term.term[0] == f"mean_{part}"]
    free = problem.identified.free[table.positions]
    numbers = np.flatnonzero(table.mask(blocks) & free)
    columns = coefficient_weights(problem.model, part, study_table(studies))[numbers]
    means, is_indicator = columns.mean(axis=1), np.isin(columns, (0, 1)).all(axis=1)
    # The first term is the mean itself or, without an intercept, perhaps a factor with a mean for each level.
    is_mean = table.mask(blocks[:1])[numbers]
    is_mean &= np.allclose(columns[is_mean].sum(axis=0), 1)
    inverse = np.linalg.inv(np.linalg.qr(columns.T, mode="r"))
    inflation = len(studies) * (inverse**2).sum(axis=1)
    inflation = np.where(is_indicator, np.maximum(inflation * means * (1 - means), 1), inflation)
    positions = table.positions[numbers].tolist()
    shift = {position: mean for position, mean, skip in zip(positions, means, is_mean, strict=True) if not skip}
    level = 0.0 if is_mean.any() else scale.mean.loc  # with no mean, the slopes must carry it
    widths = np.hypot(_SLOPE_WIDTH * scale.unit, 2 * level) * np.sqrt(inflation)
    return [
        AssignedPrior(table.names[number], scale.mean, position, shift, ", at the moderators' means" if shift else "")
        if is_mean[j]
        else AssignedPrior(table.names[number], Normal(0, widths[j]), position)
        for j, (number, position) in enumerate(zip(numbers, positions, strict=True))
    ]


def _check_informative(studies: Studies) -> None:
    """Each arm with both outcomes makes the likelihood fall by one power of the spreads, and flat priors need 7."""
    arms = studies.arms
    assert arms is not None
    informative = (arms[:, 0] > 0) & ((arms[:, 0] < arms[:, 1]) | (studies.measure.parts != BINOMIAL))
    count = int(informative.any(axis=0).sum())
    if count < 4 or informative.sum() < 7 or informative.sum(axis=1).min() < 3:
        raise FitError(
            f"With flat priors the posterior is improper below 4 informative studies, and here {count} have an arm "
            f"with both outcomes ({informative.all(axis=0).sum()} have two). Use the default priors, which are proper."
        )
