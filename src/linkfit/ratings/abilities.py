"""Abilities are known only up to a constant. This fixes the constant, and finds the uncertainty of ranks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import scipy

from linkfit.engines.covariances import Covariance, DenseCovariance
from linkfit.errors import FitError
from linkfit.inference.centring import ShiftedCovariance, shifted
from linkfit.inference.estimate import Estimate, SampledEstimate, covariance_root
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

_RANK_DRAWS, _BLOCK = 2_000, 250
_RIDGE = 1e-9  # as a share of the largest variance; it lets a singular covariance be factored


def anchored(estimate: Estimate, players: int, centred: bool) -> Estimate:
    """The estimate with the held ability counted as known and, if `centred`, the finite ones summing to 0."""
    estimated = estimate.estimated | (np.arange(len(estimate.estimated)) < players)
    estimate = replace(estimate, estimated=estimated)
    if not centred:
        return estimate
    origin = np.zeros(len(estimated))
    origin[:players] = estimate.limits()[:players] == 0
    origin /= origin.sum()
    covariance: Covariance = ShiftedCovariance(estimate.covariance, players, origin)
    if isinstance(estimate.covariance, DenseCovariance):
        covariance = DenseCovariance(covariance.as_array(len(origin)))
    covariance = replace(covariance, df=estimate.covariance.df)
    basis = replace(estimate.basis, changes=shifted(estimate.basis.changes, players, origin))
    return replace(
        estimate, parameters=shifted(estimate.parameters, players, origin), covariance=covariance, basis=basis
    )


def anchored_draws(sampled: SampledEstimate, players: int, reference: int | None) -> SampledEstimate:
    """The draws with the abilities measured from the reference's, or else from their mean."""
    values, groupings = sampled.values, sampled.model.groupings
    origin = np.full(players, 1 / players) if reference is None else 1.0 * (np.arange(players) == reference)
    if any(grouping.players for grouping in groupings):
        pairs = zip(groupings, values.effects, strict=True)
        effects = [drawn - (drawn @ origin)[..., None] if grouping.players else drawn for grouping, drawn in pairs]
        return replace(sampled, values=values._replace(effects=effects))
    origin = np.pad(origin, (0, len(sampled.estimated) - players))
    return replace(
        sampled,
        values=values._replace(parameters=shifted(values.parameters.T, players, origin).T),
        basis=replace(sampled.basis, changes=shifted(sampled.basis.changes, players, origin)),
        estimated=sampled.estimated | (np.arange(len(origin)) < players),
    )


def centred_effects(estimate: Estimate, group: int) -> Estimate:
    """Hierarchical abilities less their mean, about which games say nothing: its variance is the prior's."""
    groups, players = list(estimate.groups), estimate.groups[group]
    groups[group] = replace(players, variances=np.maximum(players.variances - players.root**2 / players.modes.size, 0))
    return replace(estimate, groups=groups)


def variances_from(estimate: Estimate, group: int, levels: Array, origin: Array) -> Array:
    """Of some levels' effects, each less the sum of them all with the weights `origin`, given the parameters."""
    joint = estimate.joint
    assert joint is not None
    places = sum(each.modes.size for each in estimate.groups[:group]) + levels
    weights = np.bincount(places, origin, joint.loadings.shape[0])
    shared = (joint.loadings @ joint.curvature.solve(joint.loadings.T @ weights))[places]
    return np.maximum(estimate.groups[group].variances[0, 0, levels] - 2 * shared + origin @ shared, 0) * (origin < 1)


def errors_of_effects(estimate: Estimate, variances: Array, response: Array) -> Array:
    """Standard errors of effects, from their variances given the parameters and how they move with those."""
    return np.sqrt(variances + np.einsum("ij,ji->i", response, estimate.covariance.times(response.T)))


def normal_draws(centre: Array, covariance: Array) -> Iterator[Array]:
    """Blocks of (draws, players), from a covariance that may be singular."""
    rng, ridge = np.random.default_rng(0), _RIDGE * covariance.diagonal().max(initial=0.0) + TINY
    try:
        root = scipy.linalg.cholesky(covariance + ridge * np.eye(len(centre)), check_finite=False)
    except np.linalg.LinAlgError:  # clustering in two ways can leave it indefinite
        if not np.isfinite(covariance).all():
            raise FitError("The abilities' covariance is not valid. Use ranking(intervals=False).") from None
        root = covariance_root(covariance).T
    for _ in range(_RANK_DRAWS // _BLOCK):
        yield centre + rng.standard_normal((_BLOCK, len(centre))) @ root


def independent_draws(centre: Array, errors: Array) -> Iterator[Array]:
    """Blocks of (draws, players)."""
    rng = np.random.default_rng(0)
    for _ in range(_RANK_DRAWS // _BLOCK):
        yield centre + rng.standard_normal((_BLOCK, len(centre))) * errors


def hierarchical_draws(estimate: Estimate, group: int) -> Iterator[Array]:
    """Blocks of (draws, players), of abilities that are the effects of this grouping."""
    rng = np.random.default_rng(0)
    for _ in range(_RANK_DRAWS // _BLOCK):
        yield estimate.draws(_BLOCK, rng).effects[group][:, 0]


def rank_limits(blocks: Iterable[Array], tail: float) -> Array:
    """The central interval of each player's rank, from blocks of (draws, players)."""
    parts = []
    for block in blocks:
        parts.append(np.empty(block.shape, np.int32))
        np.put_along_axis(parts[-1], (-block).argsort(axis=1), np.arange(block.shape[1]), axis=1)
    ranks = np.concatenate(parts)
    return 1 + np.quantile(ranks, [tail, 1 - tail], axis=0, method="inverted_cdf")
