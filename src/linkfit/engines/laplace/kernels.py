"""The row functions of a multilevel model's gradient.

Their designs list the family's predictors (fixed part only), then Z for each predictor that has group effects,
then whatever else the kernel needs. `random` is those predictors.
"""

from functools import lru_cache

from linkfit.design.kernel import Kernel, Outputs
from linkfit.model.likelihood import Likelihood, Row, pairs
from linkfit.numerics.calculus import jacobian
from linkfit.numerics.covariances import dot
from linkfit.numerics.expressions import Value, where

Random = tuple[int, ...]
_traced_once = lru_cache(maxsize=64)


def row_loglik(likelihood: Likelihood, random: Random, row: Row) -> Value:
    """A row's log-likelihood, with its group effects added to their predictors."""
    eta = list(row.eta)
    for j, effects in zip(random, row.extra, strict=False):
        eta[j] = eta[j] + effects
    return likelihood.value(row._replace(eta=eta))


def through_both(likelihood: Likelihood, random: Random, slopes: dict[int, Value]) -> dict[int, Value]:
    """Sum these slopes through X, and through Z."""
    return slopes | {len(likelihood.predictors) + a: slopes[j] for a, j in enumerate(random)}


@_traced_once
def determinant_slopes(likelihood: Likelihood, random: Random, with_score: bool) -> Kernel:
    """How -½ log det H moves with each predictor, given each row's z'Σz; `with_score` adds the likelihood's."""

    def outputs(row: Row) -> Outputs:
        value = row_loglik(likelihood, random, row)
        weights = likelihood.curvatures(row, likelihood.slopes(row, value, random))
        trace = dot(list(weights.values()), row.extra[len(random) :])
        return Outputs(
            vector=through_both(
                likelihood, random, likelihood.slopes(row, with_score * value - 0.5 * trace, likelihood.predictors)
            )
        )

    return likelihood.trace(outputs, predictors=len(random) + len(pairs(random)))


@_traced_once
def slopes_along(likelihood: Likelihood, random: Random) -> Kernel:
    """How the likelihood's slopes change as the group effects move in a direction: -W Z v."""

    def outputs(row: Row) -> Outputs:
        slopes = jacobian([row_loglik(likelihood, random, row)], [row.eta[j] for j in random])[0]
        along = dot(slopes, row.extra[len(random) :])
        return Outputs(vector=through_both(likelihood, random, likelihood.slopes(row, along, likelihood.predictors)))

    return likelihood.trace(outputs, predictors=2 * len(random))


@_traced_once
def fixed_curvature(likelihood: Likelihood, random: Random, active: tuple[int, ...], with_slopes: bool) -> Kernel:
    """X'WX and X'WZ for the active predictors. `with_slopes`, also the log-likelihood, X'g and Z'g."""

    def outputs(row: Row) -> Outputs:
        value, first = row_loglik(likelihood, random, row), len(likelihood.predictors)
        slopes = likelihood.slopes(row, value, active)
        weights = likelihood.curvatures(row, slopes)
        crossed = {(j, first + a): weights[min(j, k), max(j, k)] for j in active for a, k in enumerate(random)}
        if with_slopes:
            return Outputs([value], through_both(likelihood, random, slopes), weights | crossed)
        return Outputs(matrix=weights | crossed)

    return likelihood.trace(outputs, predictors=len(random))


@_traced_once
def group_totals(likelihood: Likelihood, random: Random) -> Kernel:
    """Z'g, and through a last predictor that marks the groups, each group's log-likelihood."""

    def outputs(row: Row) -> Outputs:
        value, first = row_loglik(likelihood, random, row), len(likelihood.predictors)
        slopes = likelihood.slopes(row, value, random)
        return Outputs(vector=dict(enumerate([*slopes.values(), value], first)))

    return likelihood.trace(outputs, predictors=len(random) + 1)


@_traced_once
def weighted_slopes(likelihood: Likelihood, random: Random) -> Kernel:
    """X'g, with each row weighted by the last predictor."""

    def outputs(row: Row) -> Outputs:
        slopes, share = (
            likelihood.slopes(row, row_loglik(likelihood, random, row), likelihood.predictors),
            row.extra[-1],
        )
        return Outputs(vector={j: where(share > 0, share * slope, 0.0) for j, slope in slopes.items()})

    return likelihood.trace(outputs, predictors=len(random) + 1)


@_traced_once
def joint_slopes(likelihood: Likelihood, random: Random) -> Kernel:
    """The log-likelihood given the group effects, X'g and Z'g: all that a sampler needs."""

    def outputs(row: Row) -> Outputs:
        value = row_loglik(likelihood, random, row)
        return Outputs([value], through_both(likelihood, random, likelihood.slopes(row, value, likelihood.predictors)))

    return likelihood.trace(outputs, predictors=len(random))
