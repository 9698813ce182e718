"""Look along each spread for other peaks of the marginal likelihood.

Levels of unequal precision can give it two: the precise levels may agree, while the others show a wide spread.
Around a mode, the rows are a weighted normal model. With the other effects held, its likelihood in one effect's
variance is a sum over levels, which costs little on a whole grid. For a Gaussian model with one effect, it is exact.

Only the effects on a location are scanned. A dispersion's likelihood, or a mixing share's, levels off on one side, so
a normal model would promise peaks at vast spreads, where Laplace's approximation has only spikes.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.mode import Mode
from linkfit.numerics.types import Array
from linkfit.terms.penalty import Correlation, Penalty
from linkfit.terms.unstructured import Unstructured

_BALANCED = 2.0  # a ratio of precisions below which every stationary point is a peak, so that there is only one
_SWAMPED = 1.0  # a variance, against that of the least precise level's estimate, which makes their ratio below 2
_NEGLIGIBLE = 0.03  # a variance, against that of the most precise level's estimate
_REACH = 16.0  # moderate sds, within which the rows are taken for a normal model
_GRID_RATIO = 2.5  # between neighbouring variances
_GRID_POINTS = 40
_AROUND = np.array([0.85, 1.0, 1.18])  # multiples of the variance at hand
_LOPSIDED, _FEW_LEVELS = 4.0, 30  # a ratio of precisions and a count for which correlations may peak at ±1 too
_FEW_CORRELATED = 4  # effects in a block; more have too many patterns of signs to try, and each is slow to climb from
_FEW_FACTORS, _CHEAP = 3, 2_000  # up to this count and this cost of an evaluation, each is also tried alone
_NEARLY_SINGULAR, _LESSER = 0.05, 0.25  # shares of an sd
_FEW_EFFECTS, _CHEAP_WITH_SERIES = 400, 20_000  # up to this count and cost, a series has several starts
_APART = 0.3  # between correlations that may lead to different peaks
_FOLLOWING_UP_TO = 30  # coefficients; more are held at their estimates
_SINGULAR = 1e-14
_WORTH_CLIMBING = 5.0  # how far below the peak at hand, in log-likelihood, another may seem to lie


def other_peaks(marginal: Marginal, mode: Mode, coefficients: Array) -> Iterator[list[Array]]:
    """Starts for θ near each peak but that of this mode. `coefficients` marks those that are estimated."""
    system, moderate, is_lopsided = marginal.system, marginal.moderate_spreads(mode.fixed), False
    for f, group in enumerate(marginal.groups):
        if f in system.linked or f in system.flat or group.against is not None:
            continue
        curvatures, sds = system.level_curvature(mode.stacks, f).diagonal().T, np.linalg.norm(mode.roots[f], axis=1)
        for a, precisions in enumerate(curvatures):
            if group.predictors[a] not in marginal.likelihood.family.locations:
                continue
            informed = precisions > 0
            if not precisions.max() > _BALANCED * precisions.min(initial=np.inf, where=informed):
                continue
            places = system.places[f][a][informed]
            trusted = _within_reach(marginal, mode, places, precisions[informed], moderate[f][a])
            variances, logliks = _scan(marginal, mode, coefficients, places, trusted, sds[a])
            for peak in _peaks_beside(logliks, int(np.searchsorted(variances, sds[a] ** 2))):
                # At exactly 0 a spread has no slope, so every one starts a little above.
                scales = np.maximum(sds, np.sqrt(variances[0]))
                scales[a] = np.sqrt(variances[peak])
                yield [*mode.thetas[:f], group.penalty.starts(scales)[0], *mode.thetas[f + 1 :]]
        if group.levels <= _FEW_LEVELS and curvatures[0].max() > _LOPSIDED * curvatures[0].min():
            is_lopsided = True
            for theta in _perfect_correlations(group.penalty, sds):
                yield [*mode.thetas[:f], theta, *mode.thetas[f + 1 :]]
    if is_lopsided and 1 < len(marginal.groups) <= _FEW_FACTORS and marginal.cost < _CHEAP and not system.flat:
        yield from _each_factor_alone(marginal, mode)
    if system.size <= _FEW_EFFECTS and marginal.cost < _CHEAP_WITH_SERIES and not system.flat:
        yield from _other_correlations(marginal, mode, moderate)


def _other_correlations(marginal: Marginal, mode: Mode, moderate: list[Array]) -> Iterator[list[Array]]:
    """Each series at the starts that are far from its correlation: a short one may be slow, rough or alternating."""
    for f in marginal.system.linked:
        penalty = marginal.groups[f].penalty
        thetas = [group.penalty.starts(sds)[0] for group, sds in zip(marginal.groups, moderate, strict=True)]
        is_correlation = [isinstance(each, Correlation) for each in penalty.parameters]
        tried = [np.nan_to_num(penalty.spreads(mode.thetas[f])[is_correlation])]
        for start in penalty.starts(moderate[f]):
            correlations = penalty.spreads(start)[is_correlation]
            if all((abs(correlations - each) > _APART).any() for each in tried):
                tried.append(correlations)
                yield [*thetas[:f], start, *thetas[f + 1 :]]


def _each_factor_alone(marginal: Marginal, mode: Mode) -> Iterator[list[Array]]:
    """One factor takes all the variance. Factors can trade it, which a scan with the others held does not show."""
    total = np.sqrt(sum(np.sum(root**2) for root in mode.roots))
    if total and not marginal.system.linked:
        for alone in marginal.groups:
            shares = [1.0 if group is alone else _NEARLY_SINGULAR for group in marginal.groups]
            pairs = zip(marginal.groups, shares, strict=True)
            yield [group.penalty.starts(np.full(len(group.values), share * total))[0] for group, share in pairs]


def _perfect_correlations(penalty: Penalty, sds: Array) -> Iterator[Array]:
    """θ where each effect all but follows the first of its block, or opposes it: at these sds, and with it lesser."""
    if not (isinstance(penalty, Unstructured) and penalty.correlated and sds.any()):
        return
    if max(map(len, penalty.correlated_sets())) > _FEW_CORRELATED:
        return
    rows, columns = penalty.entries
    firsts = np.array([penalty.blocks.index(block) for block in penalty.blocks])[rows]
    as_found = np.maximum(sds, _NEARLY_SINGULAR * sds.max())[rows]
    for scales, sign in product((as_found, sds.max() * np.where(rows == firsts, _LESSER, 1.0)), (1, -1)):
        follows = np.where(rows == firsts, 1, sign)
        yield scales * np.where(columns == firsts, follows, _NEARLY_SINGULAR * (rows == columns))


def _within_reach(marginal: Marginal, mode: Mode, places: Array, precisions: Array, moderate: float) -> Array:
    """The precisions, raised wherever a level's estimate would lie far from where its curvature was measured.

    A level with a slope but little curvature would promise a vast gain at a vast spread, which is slow to climb from.
    """
    if marginal.likelihood.family.is_linear_normal:
        return precisions
    effects = mode.effects[places]
    scores = mode.slopes[places] + precisions * effects
    return np.maximum(precisions, abs(scores) / (_REACH * moderate + 2 * abs(effects)))


def _scan(
    marginal: Marginal, mode: Mode, coefficients: Array, places: Array, precisions: Array, sd: float
) -> tuple[Array, Array]:
    """A rising grid of variances for the effects at these places, and the log-likelihood there but for a constant."""
    effects, slopes = mode.effects[places], mode.slopes[places]
    scores = slopes + precisions * effects  # were these effects 0
    variances = _grid(scores, precisions)
    if sd**2 * precisions.min() > _SWAMPED:  # from here up, the levels are as good as balanced
        variances = variances[variances * precisions.min() < _SWAMPED * _GRID_RATIO]
    if sd**2 > variances[0]:  # a shallow peak could fall between the grid's points
        variances = np.sort(np.append(variances, sd**2 * _AROUND))
    inflations = 1 + variances[:, None] * precisions
    remaining = variances[:, None] / inflations  # each effect's variance, given its rows
    explained = remaining @ scores**2
    logdets = np.log(inflations).sum(axis=1)
    if 0 < np.count_nonzero(coefficients) <= _FOLLOWING_UP_TO:
        curvature = marginal.fixed_curvature(mode)
        crossed = curvature.crossed[places][:, coefficients]
        given = curvature.conditional[coefficients][:, coefficients]
        taken = np.stack([crossed.T @ (row[:, None] * crossed) for row in remaining])
        values, vectors = np.linalg.eigh(given - taken)
        values = np.maximum(values, _SINGULAR * abs(values).max())
        pulls = np.einsum("gij,gi->gj", vectors, (effects - remaining * scores) @ crossed)
        explained += (pulls**2 / values).sum(axis=1)
        logdets += marginal.is_restricted * np.log(values).sum(axis=1)
    if marginal.likelihood.family.estimates_sigma:  # sigma follows too
        df = marginal.batch.count_observations()
        df -= marginal.is_restricted * (np.count_nonzero(coefficients) + marginal.system.absorbed)
        squares = df + effects @ (slopes + scores) - (effects @ effects / sd**2 if sd else 0.0)
        explained = -df * np.log(np.maximum(squares - explained, _SINGULAR * squares))
    return variances, 0.5 * (explained - logdets)


def _grid(scores: Array, precisions: Array) -> Array:
    """Variances from one that no level could tell from 0, to one beyond the square of every level's estimate."""
    lowest = _NEGLIGIBLE / precisions.max()
    estimates = scores / np.maximum(precisions, _NEGLIGIBLE**4 * precisions.max())
    span = max(np.abs(estimates).max() ** 2 / lowest, 1 / _NEGLIGIBLE) * _GRID_RATIO**2
    steps = min(int(np.log(span) / np.log(_GRID_RATIO)) + 2, _GRID_POINTS)
    return lowest * span ** (np.arange(steps) / (steps - 1))


def _peaks_beside(values: Array, start: int) -> list[int]:
    """The local maxima that are high enough, but for the one that is reached by climbing from `start`."""
    padded, at = np.concatenate([[-np.inf], values, [-np.inf]]), min(start, len(values) - 1)
    while (step := int(np.argmax(padded[at : at + 3])) - 1) and padded[at + 1 + step] > values[at]:
        at += step
    is_peak = (values > padded[:-2]) & (values >= padded[2:]) & (values > values[at] - _WORTH_CLIMBING)
    return [peak for peak in np.flatnonzero(is_peak).tolist() if peak != at]
