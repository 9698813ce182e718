"""Likelihood-ratio and F tests between models of the same rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.fingerprints import Fingerprint
from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel, Outputs, Sums
from linkfit.errors import FitError, OptionError, listing, warn
from linkfit.families.base import Family
from linkfit.families.ordinal import Ordinal
from linkfit.formula.terms import term_name
from linkfit.inference.diagnostics import crossed_rows
from linkfit.inference.hypotheses import Test, chi_squared, f_test
from linkfit.inference.multilevel import Multilevel
from linkfit.inference.solution import Options, Solution
from linkfit.model.likelihood import pairs
from linkfit.model.parameter_table import Name, TermBlock
from linkfit.model.problem import Problem
from linkfit.model.two_models import sum_over_pairs
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array
from linkfit.terms.grouping import Grouping


def single_deletions(solution: Solution) -> dict[Name, Test]:
    """Drop each term that no other term contains."""
    problem = solution.problem
    _warn_of_sandwich("drop1()", solution)
    if solution.options.method == "reml":
        solution = Multilevel(problem, Options(quadrature=1))
    terms: dict[Name, list[TermBlock]] = {}
    for stretch in problem.parameter_table.blocks:
        if stretch.term.term:
            terms.setdefault(stretch.key, []).append(stretch)

    def is_contained(key: Name) -> bool:
        own = set(terms[key][0].term.term)
        siblings = (each[0] for name, each in terms.items() if isinstance(name, str) or name[0] == key[0])  # type: ignore[index]
        return any(own < set(other.term.term) for other in siblings)

    return {
        key: _deletion(solution, problem.parameter_table.mask(terms[key])) for key in terms if not is_contained(key)
    }


def _warn_of_sandwich(verb: str, *solutions: Solution) -> None:
    if any(each.problem.model.spec.roles.cluster or each.options.cov != "model" for each in solutions):
        warn(
            f"{verb} rests on the model's likelihood, so it takes no account of cov= or cluster=, and its p-values "
            "may be far too small. For a test that does, use wald()."
        )


def _deletion(solution: Solution, coefficients: Array) -> Test:
    problem = solution.problem
    if solution.options.method == "firth":
        return _penalised_deletion(solution, coefficients)
    smaller = solution.refit(problem.without(coefficients))
    df = solution.counted[0] - smaller.counted[0]
    if problem.family.estimates_dispersion and not solution.points:
        # R's drop1 takes the dispersion from the deviance, where its anova takes Pearson's.
        deviance, df_resid = solution.totals[0], solution.counted[1]
        return f_test(
            "F test", smaller.totals[0] - deviance, df, deviance / df_resid if df_resid else math.nan, df_resid
        )
    return chi_squared("Likelihood-ratio test", 2 * (solution.value - smaller.value), df)


def _penalised_deletion(solution: Solution, coefficients: Array) -> Test:
    """Both models take the penalty of the larger, so its coefficients are held at 0 rather than removed."""
    problem, estimate = solution.problem, solution.estimate
    if problem.family.curve.name != problem.family.canonical:
        raise OptionError("Under this link Firth's method has no penalised likelihood to compare. Use wald().")
    chosen = np.flatnonzero(coefficients & estimate.estimated[problem.parameter_table.positions])
    normals = estimate.gradient(np.eye(len(coefficients))[:, chosen])
    ascent = solution.constrained(np.zeros(len(normals)), normals)
    return chi_squared(
        "Penalised likelihood-ratio test",
        2 * (solution.value - ascent.value) if ascent.converged else math.nan,
        len(chosen),
    )


def proportional_odds_tests(solution: Solution) -> dict[Name, Test]:
    problem, family = solution.problem, solution.problem.family
    if not isinstance(family, Ordinal):
        raise FitError(f"The test of proportional odds is for the ordinal family, not {family.name}.")
    parallel = [term.name for term in problem.parameter_table.terms[-1]]
    freed = [term.name for term in problem.parameter_table.terms[0][1:]]
    if not parallel or len(family.form.categories) < 3:
        raise FitError("The test of proportional odds needs three categories and a term with one slope for them all.")

    def test(terms: list[str]) -> Test | None:
        model = replace(problem.model, family=replace(family, nonparallel=freed + terms))
        try:
            larger = solution.refit(problem.remodelled(model))
        except FitError:
            return None
        if larger.estimate.separation is not None and crossed_rows(larger):
            return None  # the likelihood rose only by making a category's probability negative
        return chi_squared(
            "Proportional odds", 2 * (larger.value - solution.value), larger.counted[0] - solution.counted[0]
        )

    tests = {term: test([term]) for term in parallel} | {"overall": test(parallel)}
    if failed := [term for term, found in tests.items() if found is None]:
        warn(
            f"With {listing(failed)} freed, the curves cross and the likelihood has no maximum, so those tests are NaN."
        )
    return {term: found or Test("Proportional odds", math.nan, math.nan, math.nan) for term, found in tests.items()}


def nested_test(first: Solution, second: Solution) -> Test:
    check_same_rows(first.problem, second.problem)
    small, large = sorted((first, second), key=lambda solution: solution.counted[0])
    if "firth" in (small.options.method, large.options.method):
        raise FitError("Two fits by Firth's method have different penalties. Use drop1() or wald() on the larger.")
    df = large.counted[0] - small.counted[0]
    if df == 0 or not is_nested(small, large):
        reason = (
            "they have the same number of parameters" if df == 0 else "the smaller is not a special case of the larger"
        )
        raise FitError(f"These fits are not nested: {reason}. Compare them by AIC, with lf.compare.")
    _warn_of_sandwich("lf.anova", small, large)
    if large.problem.family.estimates_dispersion and not large.points and small.problem.family.estimates_dispersion:
        return f_test("F test", small.totals[0] - large.totals[0], df, large.dispersion, large.counted[1])
    small, large = like_with_like(small, large)
    effects = [sum(len(grouping.effects) for grouping in each.problem.model.groupings) for each in (small, large)]
    on_boundary = effects[0] < effects[1] or large.problem.family.borders(small.problem.family)
    return chi_squared("Likelihood-ratio test", 2 * (large.maximal_loglik - small.maximal_loglik), df, on_boundary)


def like_with_like(small: Solution, large: Solution) -> tuple[Solution, Solution]:
    """Refit as needed, so that both likelihoods are of one kind and one approximation."""
    both = (small, large)
    same_fixed = small.problem.parameter_table.names == large.problem.parameter_table.names
    method = "reml" if same_fixed and all(each.options.method == "reml" for each in both) else "ml"
    # Quadrature that was left to settle is exact, like a single-level likelihood.
    stated = [each.points for each in both if each.points and not _is_settled(each)]

    def refitted(solution: Solution) -> Solution:
        points = min(stated, default=solution.points)
        if not solution.points or (solution.points, solution.options.method) == (points, method):
            return solution
        return Multilevel(solution.problem, Options(method, quadrature=points))

    return refitted(small), refitted(large)


def _is_settled(solution: Solution) -> bool:
    effects = sum(len(grouping.effects) for grouping in solution.problem.model.groupings)
    return solution.options.quadrature is None and effects == 1


def check_same_rows(first: Problem, second: Problem, recoded: bool = False) -> None:
    """Refuse other rows, outcomes or weights. If `recoded`, the two families may each code the outcome their way."""
    if (first.census.rows, first.census.nobs) != (second.census.rows, second.census.nobs):
        raise FitError(
            f"The fits are on different rows: {first.census.nobs:,.0f} and {second.census.nobs:,.0f}. "
            "Drop the rows that have a missing value in either model, and fit both again."
        )
    if isinstance(first.raw, Whole) and isinstance(second.raw, Whole):
        one, other = first.raw.part.data, second.raw.part.data
        same = len(one) == len(other) and all(np.all(a == b) for a, b in zip(one, other, strict=True))
    else:  # the two may be split differently, and their rows must stay where they are
        same = first.raw.reduce(_fingerprint) == second.raw.reduce(_fingerprint)
    if not same and recoded:
        matches = sum_over_pairs(partial(_matches, first.family, second.family), first, second)
        same = all(each is not None for each in matches) and _is_one_to_one(np.concatenate(matches))
    if not same:
        raise FitError("The fits are on different rows, outcomes or weights, so their likelihoods cannot be compared.")


def _matches(first: Family, second: Family, one: Batch, other: Batch) -> list[Any]:
    """One item: None if the rows differ, and otherwise the pairs of category codes that meet, as complex numbers."""
    mine, theirs = ([np.broadcast_to(column, one.design.rows) for column in batch.data] for batch in (one, other))
    if not all(np.array_equal(a, b) for a, b in zip(mine[-2:], theirs[-2:], strict=True)):
        return [None]
    fewer, more = sorted((mine[:-2], theirs[:-2]), key=len)
    have_categories = first.has_trials and second.has_trials
    if have_categories and len(more) == 1:
        return [pd.unique(fewer[0] + 1j * more[0])]
    if have_categories and len(fewer) == 1:  # labels, against counts that must then be of one trial each
        are_single = np.allclose(np.max(more, axis=0), 1) and np.allclose(sum(more), 1)
        return [pd.unique(fewer[0] + 1j * np.argmax(more, axis=0)) if are_single else None]
    # Counts may come in another order, and one count with its trials or without.
    tolerance = 1e-3 * (len(more) > 1)  # of counts made from rounded proportions
    found = all(any(np.allclose(column, each, atol=tolerance) for each in more) for column in fewer)
    same_trials = not have_categories or np.allclose(sum(fewer), sum(more), atol=tolerance)
    return [np.empty(0) if found and same_trials else None]


def _is_one_to_one(matches: Array) -> bool:
    return len(np.unique(matches)) == len(np.unique(matches.real)) == len(np.unique(matches.imag))


def _fingerprint(batch: Batch) -> Fingerprint:
    zeros = np.zeros(batch.design.rows)
    return Fingerprint.of_columns(len(zeros), (zeros + column for column in batch.data))


def is_nested(small: Solution, large: Solution) -> bool:
    groupings = _groupings_by_factors(large.problem)
    for factors, own in _groupings_by_factors(small.problem).items():
        if (other := groupings.get(factors)) is None or not set(own.effects) <= set(other.effects):
            return False
        block = dict(zip(other.effects, other.blocks, strict=True))
        if any(block[own.effects[a]] != block[own.effects[b]] for a, b in own.correlations()):
            return False
    return large.problem.family.contains(small.problem.family) and _spans(large.problem, small.problem)


def _groupings_by_factors(problem: Problem) -> dict[frozenset[str], Grouping]:
    factors = {term_name(bar.group): frozenset(bar.group) for bar in problem.model.spec.bars}
    return {factors[grouping.name]: grouping for grouping in problem.model.groupings}


def _spans(large: Problem, small: Problem) -> bool:
    """Whether the larger design reproduces the smaller's predictors, offsets included, at random coefficients."""
    equations = [equation for equation in small.family.equations if min(equation) < len(small.family.modelled)]
    kernel = _least_squares(large.family, len(equations))
    misfit = partial(_misfit, kernel, equations, _random_coefficients(small))
    normal = sum_over_pairs(partial(misfit, np.zeros(large.parameter_table.size)), large, small)
    closest = normal.matrix.factorize(large.identified.free).solve(normal.vector[:, None])[:, 0]
    return bool(sum_over_pairs(partial(misfit, closest), large, small).totals[0] < 1e-12 * small.census.rows)


def _random_coefficients(problem: Problem) -> Array:
    """Each moves its predictor by about 1 in a typical row."""
    free, norms = problem.identified.free, problem.identified.norms
    sizes = np.random.default_rng(0).uniform(1, 2, len(free)) * math.sqrt(problem.census.rows)
    return np.divide(sizes, norms, out=np.zeros(len(free)), where=free)


def _misfit(
    kernel: Kernel,
    equations: Sequence[tuple[int, ...]],
    coefficients: Array,
    parameters: Array,
    large: Batch,
    small: Batch,
) -> Sums:
    """Of the larger design at `parameters`, against the smaller's equations at `coefficients`."""
    eta = small.design.predictors(coefficients)
    return large.design.sums(kernel, parameters, [sum(eta[j] for j in equation) for equation in equations])


def _least_squares(family: Family, count: int) -> Kernel:
    """The sum of squares and normal equations that fit the family's first `count` equations to a column each."""
    equations, predictors = family.equations[:count], range(len(family.parameters))
    gram = {(j, k): float(sum(j in each and k in each for each in family.equations)) for j, k in pairs(predictors)}

    def outputs(eta: Sequence[Value], targets: Sequence[Value]) -> Outputs:
        gaps = {each: target - sum(eta[j] for j in each) for each, target in zip(equations, targets, strict=True)}
        slopes = {j: sum(gap for each, gap in gaps.items() if j in each) for j in predictors}
        return Outputs([sum(gap * gap for gap in gaps.values())], slopes, gram)

    return Kernel(outputs, len(predictors), count)
