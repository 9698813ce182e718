"""From some studies and a plan to a fit or a posterior."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linkfit.errors import DataError
from linkfit.inference.arguments import generator
from linkfit.inference.estimate import SampledEstimate
from linkfit.inference.estimators.methods import find_method
from linkfit.inference.estimators.solution import CovarianceEstimator, Estimator
from linkfit.meta.classical import WEIGHTED_MEANS, KnappHartung, MantelHaenszel
from linkfit.meta.plan import AnalysisPlan
from linkfit.meta.priors import review_priors
from linkfit.meta.results import normal_model
from linkfit.meta.specification import coefficient_weights, modelled_studies, review_problem, study_table
from linkfit.meta.studies import Studies
from linkfit.meta.synthesis import Review, fit_review
from linkfit.meta.tables_2x2 import mantel_haenszel
from linkfit.model.omissions import Omissions
from linkfit.model.problem import Problem
from linkfit.model.specification import Specification
from linkfit.numerics.types import Array
from linkfit.results.sampling import draw


class ResultClasses(NamedTuple):
    """The classes of an analysis's results. The plan decides which of the two is made."""

    fit: Callable[..., Any]
    posterior: Callable[..., Any]


def analyse(
    studies: Studies, plan: AnalysisPlan, omitted: Omissions, classes: ResultClasses, warns: bool = True
) -> Any:
    """A single study gets its own effect, whatever the method."""
    if len(modelled_studies(studies, plan)) == 1 and plan.moderators is None:
        method = plan.method if plan.is_common else "common"
        plan = AnalysisPlan(plan.measure, is_exact=False, method=method, subgroup=plan.subgroup)
    problem = review_problem(studies, plan, omitted)
    _check_enough(problem, modelled_studies(studies, plan), plan)
    arguments = {"review": _review(problem, studies, plan), "rows": studies}
    if not plan.is_sampled:
        common = mantel_haenszel(plan.measure, studies.arms)[:2] if plan.method == "mh" else None  # type: ignore[arg-type]
        estimator = estimator_of(plan, problem.model.spec, common)
        return fit_review(partial(classes.fit, **arguments), problem, estimator, warns)
    rng = generator(plan.settings.seed)

    def posterior(sampled: SampledEstimate, *parts: Any) -> Any:
        return classes.posterior(
            sampled, *parts, derived=_study_draws(sampled, modelled_studies(studies, plan), rng), **arguments
        )

    priors, defaults = review_priors(problem, studies, plan)
    return draw(posterior, problem, plan.settings._replace(priors=priors, seed=rng), defaults)


def reanalyse(studies: Studies, plan: AnalysisPlan, classes: ResultClasses) -> Any:
    """Some of a review's studies, whose clusters may no longer tell the two spreads apart."""
    if plan.cluster and _cluster_fault(modelled_studies(studies, plan), plan):
        plan = replace(plan, cluster=None)
    return analyse(studies, replace(plan, subgroup=None), Omissions(), classes, warns=False)


def estimator_of(plan: AnalysisPlan, spec: Specification, common: tuple[float, float] | None) -> Estimator:
    """`common` is Mantel and Haenszel's estimate and its variance, if that is the method."""
    if not plan.is_classical:
        return Estimator(find_method(spec, plan.method, plan.quadrature))
    method = MantelHaenszel(*common) if common else WEIGHTED_MEANS[plan.method]
    return Estimator(method, KnappHartung() if plan.test == "knha" else CovarianceEstimator())


def _cluster_fault(studies: Studies, plan: AnalysisPlan) -> str:
    clusters = studies.frame["cluster"].nunique()
    if clusters == 1:
        return f"All the effects are in one level of {plan.cluster!r}, so there is no spread between clusters."
    if clusters == len(studies):
        return f"Each level of {plan.cluster!r} has one effect, so the spread within clusters cannot be seen."
    return ""


def _check_enough(problem: Problem, studies: Studies, plan: AnalysisPlan) -> None:
    if plan.cluster and (fault := _cluster_fault(studies, plan)):
        raise DataError(f"{fault} Leave out cluster=.")
    if plan.moderators is not None and not plan.is_common and not normal_model(problem.model, studies).df:
        raise DataError(
            f"The moderators have as many coefficients as there are studies with an effect "
            f"({int(studies.has_effect.sum())}), which leaves none to show how studies differ. Use fewer moderators."
        )


def _review(problem: Problem, studies: Studies, plan: AnalysisPlan) -> Review:
    arms, corrected = studies.arms, 0
    if arms is not None and not plan.is_exact and not plan.pools_counts:
        corrected = int((plan.measure.has_empty_cell(arms) & studies.has_effect).sum())
    typical = normal_model(problem.model, studies).typical_variance
    silent, filled = int((~studies.has_effect).sum()), int(studies.filled.sum())
    return Review(plan, len(modelled_studies(studies, plan)), typical, corrected, silent, filled)


def _study_draws(sampled: SampledEstimate, studies: Studies, rng: np.random.Generator) -> dict[str, Array]:
    """All the draws of each study's level and effect, moderators included, and of the effect in a new study."""
    model, draws, table = sampled.model, sampled.values, sampled.model.parameter_table
    coefficients = sampled.basis.reported(draws.parameters.T)[table.positions]
    named = {}
    if "mean_effect" in table.names:
        tau2 = np.sum([(roots[:, -1] ** 2).sum(axis=1) for roots in draws.roots], axis=0)
        named["new_effect"] = coefficients[table.find("mean_effect")] + np.sqrt(tau2) * rng.standard_normal(len(tau2))
    for number, part in enumerate(model.groupings[-1].effects):
        values = (
            coefficient_weights(model, part, study_table(studies)).T @ coefficients + draws.effects[-1][:, number].T
        )
        if part == "effect" and len(model.groupings) > 1:
            values += draws.effects[0][:, 0, studies.frame["cluster"].array.remove_unused_categories().codes].T
        named |= {f"{part}[{name}]": row for name, row in zip(studies.names, values, strict=True)}
    return named
