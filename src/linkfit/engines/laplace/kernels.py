"""The row functions of a multilevel model's gradient.

Their designs list the family's predictors (fixed part only), then Z for each predictor that has group effects,
then whatever else the kernel needs. `random` is those predictors.
"""

from linkfit.design.kernel import Outputs
from linkfit.model.likelihood import Likelihood, Row, kernel, pairs
from linkfit.numerics.calculus import jacobian
from linkfit.numerics.covariances import dot
from linkfit.numerics.expressions import Value, where

Random = tuple[int, ...]


def row_loglik(likelihood: Likelihood, random: Random, row: Row) -> Value:
    """A row's log-likelihood, with its group effects added to their predictors."""
    eta = list(row.eta)
    for j, effects in zip(random, row.extra, strict=False):
        eta[j] = eta[j] + effects
    return likelihood.value(row._replace(eta=eta))


def through_both(likelihood: Likelihood, random: Random, slopes: dict[int, Value]) -> dict[int, Value]:
    """Sum these slopes through X, and through Z."""
    return slopes | {len(likelihood.predictors) + a: slopes[j] for a, j in enumerate(random)}


@kernel(predictors=lambda _, random, with_score: len(random) + len(pairs(random)))
def determinant_slopes(likelihood: Likelihood, row: Row, random: Random, with_score: bool) -> Outputs:
    """How -½ log det H moves with each predictor, given each row's z'Σz; `with_score` adds the likelihood's."""
    value = row_loglik(likelihood, random, row)
    weights = likelihood.curvatures(row, likelihood.slopes(row, value, random))
    trace = dot(list(weights.values()), row.extra[len(random) :])
    slopes = likelihood.slopes(row, with_score * value - 0.5 * trace, likelihood.predictors)
    return Outputs(vector=through_both(likelihood, random, slopes))


@kernel(predictors=lambda _, random: 2 * len(random))
def slopes_along(likelihood: Likelihood, row: Row, random: Random) -> Outputs:
    """How the likelihood's slopes change as the group effects move in a direction: -W Z v."""
    slopes = jacobian([row_loglik(likelihood, random, row)], [row.eta[j] for j in random])[0]
    along = dot(slopes, row.extra[len(random) :])
    return Outputs(vector=through_both(likelihood, random, likelihood.slopes(row, along, likelihood.predictors)))


@kernel(predictors=lambda _, random, active, with_slopes: len(random))
def fixed_curvature(
    likelihood: Likelihood, row: Row, random: Random, active: tuple[int, ...], with_slopes: bool
) -> Outputs:
    """X'WX and X'WZ for the active predictors. `with_slopes`, also the log-likelihood, X'g and Z'g."""
    value, first = row_loglik(likelihood, random, row), len(likelihood.predictors)
    slopes = likelihood.slopes(row, value, active)
    weights = likelihood.curvatures(row, slopes)
    crossed = {(j, first + a): weights[min(j, k), max(j, k)] for j in active for a, k in enumerate(random)}
    if with_slopes:
        return Outputs([value], through_both(likelihood, random, slopes), weights | crossed)
    return Outputs(matrix=weights | crossed)


@kernel(predictors=lambda _, random: len(random) + 1)
def group_totals(likelihood: Likelihood, row: Row, random: Random) -> Outputs:
    """Z'g, and through a last predictor that marks the groups, each group's log-likelihood."""
    value, first = row_loglik(likelihood, random, row), len(likelihood.predictors)
    slopes = likelihood.slopes(row, value, random)
    return Outputs(vector=dict(enumerate([*slopes.values(), value], first)))


@kernel(predictors=lambda _, random: len(random) + 1)
def weighted_slopes(likelihood: Likelihood, row: Row, random: Random) -> Outputs:
    """X'g, with each row weighted by the last predictor."""
    slopes = likelihood.slopes(row, row_loglik(likelihood, random, row), likelihood.predictors)
    share = row.extra[-1]
    return Outputs(vector={j: where(share > 0, share * slope, 0.0) for j, slope in slopes.items()})


@kernel(predictors=lambda _, random: len(random))
def joint_slopes(likelihood: Likelihood, row: Row, random: Random) -> Outputs:
    """The log-likelihood given the group effects, X'g and Z'g: all that a sampler needs."""
    value = row_loglik(likelihood, random, row)
    return Outputs([value], through_both(likelihood, random, likelihood.slopes(row, value, likelihood.predictors)))
