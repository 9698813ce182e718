"""What a fit must tell its user beyond the numbers: warnings when it is made, and remarks in its summary."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from linkfit.engines.single_level.firth import takes_firth
from linkfit.errors import BoundaryWarning, FitError, LinkfitWarning, SeparationWarning, listing
from linkfit.families.parameters import INFINITE
from linkfit.inference.checking import diagnostics
from linkfit.inference.checking.few_groups import few_groups
from linkfit.inference.constants import reported_constants, simpler_model
from linkfit.inference.estimate import Estimate
from linkfit.inference.estimators.multilevel import MultilevelSolution
from linkfit.inference.estimators.sandwiches import weighs_single_responses
from linkfit.inference.estimators.smooths import SmoothedSolution
from linkfit.inference.estimators.solution import Solution
from linkfit.numerics.types import Array

_PERFECT = 1.0  # a deviance below which every row is on the right side of the curve
_SMALL_BASIS = 0.001  # a p-value below which a smooth is said to lack knots


class Remark(NamedTuple):
    """What was found, and what to do about it."""

    finding: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.finding} {self.advice}".rstrip()


def cautions(solution: Solution) -> Iterator[tuple[str, type[LinkfitWarning]]]:
    """The warnings that a fit is due: of separation, and of each kind of boundary."""
    estimate, family = solution.estimate, solution.problem.family
    if estimate.separation is not None:
        remark, category = separation(estimate)
        yield str(remark), category
    for position, parameter in solution.problem.parameter_table.constant_parameters.items():
        if limit := parameter.limit_at(estimate.parameters[position]):
            value = reported_constants(estimate)[str(parameter.name)]
            size = "infinite" if value == np.inf else f"{value:g}"
            yield f"{limit.finding}, so {parameter.name} is {size} and this is the {limit.family} fit.", BoundaryWarning
    if solution.on_edge:
        yield (
            f"The maximum is on the edge of what the {family.curve} link allows: some fitted means are at the end of "
            "their range, where Wald tests do not hold. Use profile intervals, or the default link with "
            "marginal_effects().",
            BoundaryWarning,
        )
    # A discrete outcome has no noise to lose, and holds a constant only where that is separated.
    if not family.discrete and any(abs(estimate.parameters[solution.held_constants]) != INFINITE):
        yield (
            f"The maximum is on a boundary: a group-level term takes up all the noise, leaving none for "
            f"{family.constants[0].name}. The estimates stand, as those of a model whose errors are that term.",
            BoundaryWarning,
        )
    is_labelled = family.has_single_trials and not family.is_quasi
    if (
        isinstance(solution, SmoothedSolution)
        and is_labelled
        and solution.totals[0] < _PERFECT * _typical_weight(solution)
    ):
        names = listing(curve.name for curve in solution.problem.parameter_table.curves)
        yield (
            f"The outcome is perfectly predicted (separation) by {names}, "
            "so the height of the curve is arbitrary, and its errors and tests mean nothing. Use lf.sample.",
            SeparationWarning,
        )
    for grouping, group in zip(estimate.model.groupings, estimate.groups, strict=True):
        if found := grouping.penalty.describe_boundary(group.root, group.spreads):
            yield (
                f"The maximum is on a boundary: {found}. The estimates stand; a simpler group-level term fits as well, "
                "and lf.sample shows what other values are plausible.",
                BoundaryWarning,
            )


def separation(estimate: Estimate) -> tuple[Remark, type[LinkfitWarning]]:
    """What to say of infinite coefficients, and the class of that warning."""
    family, infinite = estimate.model.family, estimate.separated
    subject = f"{listing(infinite)} {'has' if len(infinite) == 1 else 'have'} no finite estimate"
    if reason := simpler_model(estimate):
        return Remark(f"{subject}: {reason}. The other estimates are those of that limit."), BoundaryWarning
    suits_firth = takes_firth(family) and not (estimate.groups or estimate.model.spec.formula.set_columns)
    cure = "method='firth' or lf.sample" if suits_firth else "lf.sample, or merge rare levels"
    finding = f"The outcome is perfectly predicted in some rows (separation), so {subject}."
    advice = f"For finite ones, use {family.separation_cure or cure}."
    return Remark(f"{finding} The other estimates are their limits.", advice), SeparationWarning


def check_curves(solution: Solution) -> None:
    """Refuse a non-parallel ordinal fit that gives a fitted row a negative probability."""
    if solution.problem.family.nonparallel_terms and (crossed := diagnostics.crossed_rows(solution)):
        raise FitError(
            f"The non-parallel curves cross in {crossed:,} of the rows fitted, which would give them negative "
            "probabilities. Free fewer terms, merge rare categories, or use family='multinomial'."
        )


def remarks(solution: Solution) -> list[str]:
    """The summary's last lines: the warnings again, and whatever else only the rows can tell."""
    found = [message for message, _ in cautions(solution)]
    if solution.problem.family.is_robust:
        weights = partial(diagnostics.by_row, solution.problem.likelihood, "discount", solution.estimate.parameters)
        low = solution.batches.map(weights).reduce(_discounted)
        found.append(f"Rows given less than half the usual weight: {low:,}. robust_weights has each row's.")
    found += _on_sandwich(solution)
    if isinstance(solution, SmoothedSolution):
        found += _small_bases(solution)
    if isinstance(solution, MultilevelSolution):
        found += _on_groups(solution)
    return found


def _on_groups(solution: MultilevelSolution) -> Iterator[str]:
    """Which tests have too few groups, and whether the likelihood is a stochastic estimate."""
    model = solution.problem.model
    for f, numbers, false_alarms in few_groups(solution):
        grouping, names = model.groupings[f], listing(model.parameter_table.names[i] for i in numbers)
        yield (
            f"{grouping.name!r} has only {len(grouping.levels)} levels, too few for the z tests and intervals of "
            f"{names}: a 95% interval may cover about {1 - false_alarms:.0%}. For those, use lf.sample, which "
            "allows for the doubt about the spread."
        )
    if solution.marginal.system.noise:
        effects = "abilities over time" if solution.marginal.system.linked else "crossed effects"
        yield (
            f"The {effects} are too many to factorize, so their log determinant and variances are approximate: "
            "stochastic estimates from seeded vectors. The log-likelihood's own error is about "
            f"{solution.marginal.system.logdet_error(solution.mode.factor) / 2:.2g}."
        )


def _typical_weight(solution: Solution) -> float:
    return solution.problem.weight / solution.problem.data_summary.nobs


def _small_bases(solution: SmoothedSolution) -> Iterator[str]:
    curves = solution.problem.parameter_table.curves
    for curve, test, pvalue in zip(curves, solution.smooth_tests, solution.basis_tests, strict=True):
        if pvalue < _SMALL_BASIS:
            knots = 2 * max(len(basis.knots) for basis in curve.term.bases)
            yield (
                f"k may be too small for {curve.name}: it uses {test.edf:.1f} of its {len(curve.positions)} degrees of "
                f"freedom, and the residuals still follow it (p = {max(pvalue, 1e-16):.1g}). Try k={knots}. If that "
                "changes little, look for a missing term or for dependence between neighbouring rows."
            )


def _discounted(weights: Array) -> int:
    return int(np.count_nonzero(weights < 0.5))


def _on_sandwich(solution: Solution) -> Iterator[str]:
    """What the errors took the weights for, and which coefficients they leave without a test."""
    problem, estimate = solution.problem, solution.estimate
    if solution.errors.uses_likelihood and weighs_single_responses(problem):
        yield (
            f"The weights were taken as counts, so the rows stand for {problem.weight:,.0f} individuals. "
            "If they are a survey's, give them as sampling_weights= instead."
        )
    if estimate.covariance.df.unmeasured is not None:
        table = problem.parameter_table
        untested = estimate.covariance.df.unmeasured[table.positions] & np.isfinite(estimate.coefficients)
        if untested.any():
            yield (
                f"No test or interval for {listing(table.names[i] for i in np.flatnonzero(untested))}: a sandwich "
                "cannot measure the noise of what rests on a single cluster or row."
            )
    if "second_cluster" in problem.model.spec.roles.identifiers and estimate.covariance.has_diagonal:
        is_tested = np.isfinite(estimate.coefficients) & ~np.isnan(estimate.coefficient_df)
        if len(lost := np.flatnonzero(is_tested & np.isnan(estimate.standard_errors))):
            yield (
                f"No standard error for {listing(problem.parameter_table.names[i] for i in lost)}: clustering in two "
                "ways gives a negative variance there, as it can with few clusters. Cluster by one column for those."
            )
