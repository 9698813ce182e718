"""The consistency model of a network.

An arm's value is its study's free level, plus its treatment's effect, plus a deviation of its own with variance
sd_effect² / 2. So each contrast within a study varies by sd_effect, and two that share an arm have correlation ½.

A fit has just those terms. A posterior has a wide normal prior on the levels, which makes a study's level and its
contrasts one group-level term. The sampler then works study by study, rather than on a dense matrix of the levels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit import limits
from linkfit.data.labels import Label
from linkfit.engines.mcmc.assignment import AssignedPrior, Priors
from linkfit.errors import DataError
from linkfit.inference.estimators.methods import find_method
from linkfit.inference.estimators.solution import Estimator
from linkfit.meta.fitting import ResultClasses
from linkfit.meta.network.arms import arm_values, check_connected, chosen_arms, incidence, treatment_codes, zero_cells
from linkfit.meta.plan import AnalysisPlan
from linkfit.meta.priors import LOG_RATIO, Scale, scale_of_effects, with_defaults
from linkfit.meta.specification import (
    as_problem,
    as_table,
    floored_variances,
    outcome_columns,
    specification_of,
    varying_effects,
)
from linkfit.meta.studies import distinct_names
from linkfit.meta.synthesis import Review, fit_review
from linkfit.model.omissions import Omissions
from linkfit.model.priors import Normal
from linkfit.model.problem import Problem
from linkfit.model.specification import Specification
from linkfit.numerics.covariances import TracedMatrix
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array
from linkfit.results.sampling import draw
from linkfit.terms.grouping import Grouping
from linkfit.terms.penalty import Penalty, Spread

SPLIT = "inconsistency"  # the coefficient by which one comparison's direct evidence differs from the rest
_LEVEL_WIDTH = 10.0  # of a level's prior, in units of the arms' values


def effect_name(treatment: Label) -> str:
    return f"effect[{treatment}]"


@dataclass(frozen=True, eq=False)
class LevelAndContrasts(Penalty):
    """A study's level, with a known spread, and independent contrasts among its arms, which share one."""

    level_sd: float
    contrasts: int

    def loadings(self, *values: Value) -> TracedMatrix:
        diagonal = [self.level_sd, *values * self.contrasts]
        return [[entry if a == b else 0.0 for b in range(len(diagonal))] for a, entry in enumerate(diagonal)]


def _contrast_names(review: Review) -> list[str]:
    return [f"contrast {number}" for number in range(1, review.most_arms)]


def _with_level_prior(review: Review, grouping: Grouping) -> Grouping:
    return replace(
        grouping, penalty=LevelAndContrasts((Spread("sd_effect", 1),), review.level_sd, review.most_arms - 1)
    )


def _contrast_columns(arms: pd.DataFrame, count: int) -> Array:
    """(contrasts, arms): Helmert's, scaled so that a difference between two arms has variance sd_effect²."""
    by_study = arms.groupby("study", observed=True)["study"]
    place, size = by_study.cumcount().to_numpy(), by_study.transform("size").to_numpy()
    number = np.arange(1, count + 1)[:, None]
    return (number < size) * ((place < number) - number * (place == number)) / np.sqrt(2 * number * (number + 1))


def network_specification(review: Review, is_split: bool = False) -> Specification:
    """The terms of the model. `is_split` adds the coefficient of one comparison's direct evidence."""
    plan, is_sampled = review.plan, review.plan.is_sampled
    fixed = list(map(effect_name, review.treatments[1:]))
    if is_sampled:
        bars = [
            varying_effects(["level", *_contrast_names(review)], "study")._replace(
                builder=partial(_with_level_prior, review)
            )
        ]
    else:
        fixed.append("level")
        bars = [] if plan.is_common else [varying_effects(["deviation"], "arm", "sd_effect")]
    if is_split:
        fixed.append(SPLIT)
    return specification_of(plan.measure.parts if plan.is_exact else None, [(name,) for name in fixed], bars)


def informative_arms(arms: pd.DataFrame, plan: AnalysisPlan) -> pd.DataFrame:
    """The normal approximation has no use for a study with no events, or only events, in every arm."""
    return arms if plan.is_exact else chosen_arms(arms, ~zero_cells(arms, plan.measure)[1])


def effect_columns(arms: pd.DataFrame, treatments: Sequence[Label]) -> Array:
    """(treatments, arms). Each sums to 0 within a study, so that the level is the mean of its arms."""
    present = incidence(arms, treatments)
    shares = (present / present.sum(axis=1, keepdims=True))[arms["study"].cat.codes]
    return (np.eye(len(treatments))[treatment_codes(arms, treatments)] - shares).T


def _problem(arms: pd.DataFrame, review: Review, omitted: Omissions, split: tuple[int, int] | None) -> Problem:
    plan, treatments = review.plan, review.treatments
    if plan.is_exact:
        columns: dict[str, Any] = outcome_columns(plan.measure.parts, *arms[list(plan.measure.parts)].to_numpy().T)
    else:
        values, variances = arm_values(arms, plan.measure)
        columns = outcome_columns(None, values, floored_variances(variances))
    effects = effect_columns(arms, treatments)
    columns |= dict(zip(map(effect_name, treatments[1:]), effects[1:], strict=True))
    if plan.is_sampled:
        columns |= {"study": arms["study"].array, "level": 1.0}
        columns |= dict(zip(_contrast_names(review), _contrast_columns(arms, review.most_arms - 1), strict=True))
    else:
        names = [f"{study}: {treatment}" for study, treatment in zip(arms["study"], arms["treatment"], strict=True)]
        columns |= {"level": arms["study"].array, "deviation": math.sqrt(0.5)}
        columns["arm"] = pd.Categorical.from_codes(np.arange(len(arms)), distinct_names(names))
    if split is not None:
        is_direct = incidence(arms, treatments)[arms["study"].cat.codes][:, split].all(axis=1)
        columns[SPLIT] = 0.5 * is_direct * (effects[split[0]] - effects[split[1]])
    return as_problem(network_specification(review, split is not None), as_table(columns, arms.index), omitted)


def analyse_network(
    arms: pd.DataFrame,
    treatments: tuple[Label, ...],
    plan: AnalysisPlan,
    omitted: Omissions,
    classes: ResultClasses,
    split: tuple[int, int] | None = None,
) -> Any:
    """With `split`, the positions of two treatments, the studies that compare them get a coefficient of their own.

    The result is then None if no other evidence bears on that comparison.
    """
    check_connected(arms, treatments)
    used = informative_arms(arms, plan)
    check_connected(used, treatments, " but for studies with no events, or only events")
    count = len(used["study"].cat.categories)
    spare = len(used) - count - (len(treatments) - 1) - (split is not None)  # contrasts that show how studies differ
    if count == 1 or (plan.method == "reml" and spare <= 0):
        plan = AnalysisPlan(plan.measure, is_exact=False, method="common")
    corrected = 0 if plan.is_exact else used["study"][zero_cells(used, plan.measure)[0]].nunique()
    review = Review(plan, count, math.nan, corrected, len(arms["study"].cat.categories) - count, treatments=treatments)
    if plan.is_sampled:
        review = replace(review, most_arms=_most_arms(used), level_sd=_level_sd(used, plan))
    problem = _problem(used, review, omitted, split)
    if split is not None and not problem.identified.free[problem.parameter_table.positions].all():
        return None
    if not plan.is_sampled:
        estimator = Estimator(find_method(problem.model.spec, "ml" if plan.is_common else plan.method))
        return fit_review(partial(classes.fit, review=review, rows=arms), problem, estimator, warns=split is None)
    priors, defaults = _priors(problem, used, review)
    kind = partial(classes.posterior, review=review, rows=arms)
    return draw(kind, problem, plan.settings._replace(priors=priors), defaults)


def _most_arms(arms: pd.DataFrame) -> int:
    sizes = arms["study"].value_counts()
    if sizes.max() > limits.GROUP_EFFECTS:
        raise DataError(
            f"The study {sizes.index.tolist()[0]!r} has {sizes.max()} arms, and a posterior takes up to "
            f"{limits.GROUP_EFFECTS}. Use method='reml'."
        )
    return int(sizes.max())


def _level_sd(arms: pd.DataFrame, plan: AnalysisPlan) -> float:
    """So wide that the levels are as good as free."""
    values, variances = arm_values(arms, plan.measure)
    return _LEVEL_WIDTH * max(float(np.sqrt((values**2 + variances).mean())), 1.0)


def _scale(arms: pd.DataFrame, plan: AnalysisPlan) -> Scale:
    if plan.measure.is_ratio:
        return LOG_RATIO
    values, variances = arm_values(arms, plan.measure)
    codes = arms["study"].cat.codes.to_numpy()
    return scale_of_effects(2 * (values - (np.bincount(codes, values) / np.bincount(codes))[codes]), 2 * variances)


def _priors(problem: Problem, arms: pd.DataFrame, review: Review) -> tuple[Priors, list[AssignedPrior]]:
    """By default each effect less the mean of all has one prior, so that the choice of reference changes nothing."""
    plan, table, scale = review.plan, problem.parameter_table, _scale(arms, review.plan)
    stated = with_defaults(plan.settings.priors, {"sd_effect": scale.spread})
    names = list(map(effect_name, review.treatments[1:]))
    positions = [int(table.positions[table.find(name)]) for name in names]
    defaults = [AssignedPrior(name, scale.mean, position) for name, position in zip(names, positions, strict=True)]
    if isinstance(stated, dict) and not stated.keys() & {"coef", *names}:
        shift = dict.fromkeys(positions, -1 / len(review.treatments))
        defaults = [each._replace(shift=shift, remark=", less the mean of all treatments") for each in defaults]
        defaults.append(AssignedPrior(None, scale.mean, shift=shift))
    if SPLIT in table.names:
        defaults.append(AssignedPrior(SPLIT, Normal(0, 2 * scale.mean.scale), int(table.positions[table.find(SPLIT)])))
    return stated, defaults
