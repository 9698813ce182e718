"""Tests between models of the same rows: by likelihood ratio or F or, under a sandwich, by Wald's statistic."""

import math
from dataclasses import replace

import numpy as np

from linkfit.errors import FitError, OptionError, listing, warn
from linkfit.families.ordinal import Ordinal
from linkfit.inference.checking.diagnostics import crossed_rows
from linkfit.inference.estimators.multilevel import MarginalLikelihood
from linkfit.inference.estimators.solution import Solution
from linkfit.inference.testing.hypotheses import Test, chi_squared, f_test, selecting, wald_test, wald_test_or_nan
from linkfit.inference.testing.nesting import is_nested, restrictions
from linkfit.inference.testing.same_rows import check_same_rows
from linkfit.inference.testing.term_tests import blocks_by_term, containing
from linkfit.model.parameter_table import Name
from linkfit.numerics.types import Array
from linkfit.terms.smooth import Smooth


def single_deletions(solution: Solution) -> dict[Name, Test]:
    """Drop each term that no other term contains."""
    table = solution.problem.parameter_table
    if solution.errors.uses_likelihood:
        solution = solution.at_maximum_likelihood
    terms = {term: blocks for term, blocks in blocks_by_term(table).items() if not containing(table, term)}
    return {term: _deletion(solution, term, table.mask(blocks)) for term, blocks in terms.items()}


def _deletion(solution: Solution, term: Name, coefficients: Array) -> Test:
    problem = solution.problem
    if not solution.has_likelihood_ratio:
        return _wald_deletion(solution, term, coefficients)
    if solution.method.is_penalized:
        return _penalized_deletion(solution, coefficients)
    smaller = solution.refit(problem.without(coefficients))
    df = solution.counts.parameters - smaller.counts.parameters
    if solution.has_pearson_dispersion:
        # R's drop1 takes the dispersion from the deviance, where its anova takes Pearson's.
        deviance, df_resid = solution.totals[0], solution.counts.df_resid
        dispersion = deviance / df_resid if df_resid else math.nan
        return f_test("F test", smaller.totals[0] - deviance, df, dispersion, df_resid)
    return chi_squared("Likelihood-ratio test", 2 * (solution.value - smaller.value), df)


def _wald_deletion(solution: Solution, term: Name, coefficients: Array) -> Test:
    problem, estimate = solution.problem, solution.estimate

    def test() -> Test:
        if estimate.estimated[problem.parameter_table.positions].all():
            return wald_test(estimate, selecting(np.flatnonzero(coefficients), len(coefficients)))
        # An aliased column may take the place of one that is dropped.
        return wald_test(estimate, *restrictions(problem.without(coefficients), problem))

    return wald_test_or_nan(term, test)


def _penalized_deletion(solution: Solution, coefficients: Array) -> Test:
    """The test with these coefficients held at 0 rather than removed, so that both models have one penalty."""
    problem, estimate = solution.problem, solution.estimate
    solution.method.check_profile(problem)
    chosen = np.flatnonzero(coefficients & estimate.estimated[problem.parameter_table.positions])
    normals = estimate.gradient(selecting(chosen, len(coefficients)))
    ascent = solution.constrained(np.zeros(len(normals)), normals)
    statistic = 2 * (solution.value - ascent.value) if ascent.converged else math.nan
    return chi_squared("Penalised likelihood-ratio test", statistic, len(chosen))


def proportional_odds_tests(solution: Solution) -> dict[Name, Test]:
    """Free the slope of each term alone to differ between the cutpoints, and then those of all ("overall")."""
    problem, family = solution.problem, solution.problem.family
    if not isinstance(family, Ordinal):
        raise FitError(f"The test of proportional odds is for the ordinal family, not {family.name}.")
    location = problem.model.predictors[family.locations[0]]
    parallel = [term.name for term in location.terms if not isinstance(term, Smooth)]
    freed = [term.name for term in problem.parameter_table.terms[0][1:]]
    if not parallel or len(family.form.categories) < 3:
        raise FitError("The test of proportional odds needs three categories and a term with one slope for them all.")

    def test(name: str, terms: list[str]) -> Test | None:
        model = replace(problem.model, family=replace(family, nonparallel=freed + terms))
        try:
            larger = solution.refit(problem.remodelled(model))
        except FitError:
            return None
        if larger.estimate.separation is not None and crossed_rows(larger):
            return None  # the likelihood rose only by making a category's probability negative
        if not solution.has_likelihood_ratio:
            return wald_test_or_nan(name, lambda: wald_test(larger.estimate, *restrictions(problem, larger.problem)))
        df = larger.counts.parameters - solution.counts.parameters
        return chi_squared("Proportional odds", 2 * (larger.value - solution.value), df)

    tests = {term: test(term, [term]) for term in parallel} | {"overall": test("overall", parallel)}
    if failed := [term for term, found in tests.items() if found is None]:
        warn(
            f"With {listing(failed)} freed, the curves cross and the likelihood has no maximum, so those tests are NaN."
        )
    return {term: found or Test("Proportional odds", math.nan, math.nan, math.nan) for term, found in tests.items()}


def nested_test(first: Solution, second: Solution) -> Test:
    """The test of the smaller of two fits against the larger."""
    check_same_rows(first.problem, second.problem)
    if first.problem.model.spec.smooths or second.problem.model.spec.smooths:
        raise FitError(
            "Fits with smooths choose their own penalties, so their likelihood ratio has no known distribution. "
            "Use smooths or anova() on the larger, or lf.compare for AIC."
        )
    small, large = sorted((first, second), key=lambda solution: solution.counts.parameters)
    df = large.counts.parameters - small.counts.parameters
    if df == 0 or not is_nested(small.problem, large.problem):
        reason = "the smaller is not a special case of the larger" if df else "they have the same number of parameters"
        raise FitError(f"These fits are not nested: {reason}. Compare them by AIC, with lf.compare.")
    if not (small.errors.uses_likelihood and large.errors.uses_likelihood):
        return _nested_wald_test(small, large)
    if penalized := [each.method for each in (small, large) if each.method.is_penalized]:
        raise FitError(
            f"Two fits by {penalized[0].title} have different penalties. Use drop1() or wald() on the larger."
        )
    if large.has_pearson_dispersion and small.problem.family.estimates_dispersion:
        return f_test("F test", small.totals[0] - large.totals[0], df, large.dispersion, large.counts.df_resid)
    name = "Likelihood-ratio test"
    if small.method.is_restricted or large.method.is_restricted:
        name += " of the maximum-likelihood fits"
    small, large = _by_one_rule(small.at_maximum_likelihood, large.at_maximum_likelihood)
    on_boundary = _count_effects(small) < _count_effects(large) or large.problem.family.borders(small.problem.family)
    return chi_squared(name, 2 * (large.maximal_loglik - small.maximal_loglik), df, on_boundary)


def _nested_wald_test(small: Solution, large: Solution) -> Test:
    """Wald's test, from the larger fit's sandwich, of the restrictions that give the smaller model."""
    if large.errors.uses_likelihood:
        raise OptionError(
            "The test takes its covariance from the larger fit, but only the smaller has a sandwich. "
            "Fit both with the same cov=, cluster= or survey design."
        )
    if len(small.problem.family.constants) != len(large.problem.family.constants):
        raise FitError(
            "These fits differ in the family's own parameters, which only their likelihoods can test, and a sandwich "
            "does not rest on those. Fit both with one family, or both without cov=, cluster= and sampling_weights=."
        )
    weights, constants = restrictions(small.problem, large.problem)
    if not len(constants):
        raise FitError(
            "These fits have the same coefficients, and differ in a spread, which only their likelihoods can test. "
            "For a meta-analysis, see heterogeneity(), or fit both with test='z'."
        )
    return wald_test(large.estimate, weights, constants)


def _by_one_rule(small: Solution, large: Solution) -> tuple[Solution, Solution]:
    """Refit as needed, so that both likelihoods are by one approximation."""
    stated = [each.points for each in (small, large) if each.points and not _is_settled(each)]

    def refitted(solution: Solution) -> Solution:
        points = min(stated, default=solution.points)
        if solution.points in (0, points):
            return solution
        return MarginalLikelihood(points).solve(solution.problem, solution.errors)

    return refitted(small), refitted(large)


def _is_settled(solution: Solution) -> bool:
    """Whether its quadrature was left to settle, which makes it exact like a single-level likelihood."""
    return solution.method == MarginalLikelihood() and _count_effects(solution) == 1


def _count_effects(solution: Solution) -> int:
    return sum(len(grouping.effects) for grouping in solution.problem.model.groupings)
