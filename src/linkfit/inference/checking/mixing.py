"""Whether chains have mixed: the rank-normalized R-hat and effective sample sizes of Vehtari and others (2021).

Arrays are (parameters, chains, draws), so that thousands of group effects take one pass and no loop.
"""

from functools import lru_cache

import numpy as np
import scipy

from linkfit.numerics.slices import slices
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

LARGEST_RHAT, LEAST_ESS, MOST_DIVERGENT = 1.01, 400, 0.001
# Among hundreds of group effects, chance alone takes the largest R-hat of well-mixed chains past the usual limit.
LARGEST_RHAT_OF_EFFECTS = 1.02
_BLOCK = 100_000  # numbers


def mixing(draws: Array) -> Array:
    """Rows of (R-hat, bulk ESS, tail ESS); NaN for a parameter that is constant or not finite."""
    step = max(_BLOCK // draws[0].size, 1)
    return np.concatenate(in_parallel(_mixing, [draws[span] for span in slices(len(draws), step)]))


def _mixing(draws: Array) -> Array:
    half = draws.shape[2] // 2
    found = np.full((len(draws), 3), np.nan)
    if half < 2:
        return found
    split = np.concatenate([draws[:, :, :half], draws[:, :, -half:]], axis=1)
    usable = np.ptp(split, axis=(1, 2)) > 0
    if usable.any():
        split = split[usable]
        pooled = draws[usable].reshape(len(split), -1)
        low, median, high = np.quantile(pooled, [0.05, 0.5, 0.95], axis=1)[..., None, None]
        if draws.shape[2] % 2:  # The fold is about the median of the halves, which leave out each middle draw.
            median = np.median(split, axis=(1, 2), keepdims=True)
        bulk = _normal_scores(split)
        with np.errstate(all="ignore"):
            rhat = np.maximum(_rhat(bulk), _rhat(_normal_scores(abs(split - median))))
            in_tails = np.fmin(_ess(1.0 * (split <= low)), _ess(1.0 * (split <= high)))
            found[usable] = np.column_stack([rhat, _ess(bulk), in_tails])
    return found


@lru_cache(maxsize=4)
def _scores(count: int) -> Array:
    """The normal score of each rank and half rank, so that ties can share theirs."""
    return scipy.special.ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))


def _normal_scores(draws: Array) -> Array:
    flat = draws.reshape(len(draws), -1)
    order, places = flat.argsort(axis=1), np.arange(flat.shape[1])
    ordered = np.take_along_axis(flat, order, axis=1)
    rises = ordered[:, 1:] > ordered[:, :-1]
    first = np.maximum.accumulate(np.pad(rises, ((0, 0), (1, 0))) * places, axis=1)
    ends = np.where(np.pad(rises, ((0, 0), (0, 1))), places, places[-1])
    last = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    np.put_along_axis(ordered, order, _scores(len(places))[first + last], axis=1)
    return ordered.reshape(draws.shape)


def _rhat(draws: Array) -> Array:
    length = draws.shape[2]
    between, within = draws.mean(axis=2).var(axis=1, ddof=1), draws.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt((length - 1) / length + between / within)


def _ess(draws: Array) -> Array:
    """The effective sample size, by Geyer's initial monotone sequence of pairs of autocorrelations."""
    _, chains, length = draws.shape
    means, padded = draws.mean(axis=2), scipy.fft.next_fast_len(2 * length, real=True)
    spectrum = np.fft.rfft(draws - means[..., None], padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariances = np.fft.irfft(power, padded)[:, : length // 2 * 2] / length
    within = covariances[:, :1] * length / (length - 1)
    correlations = 1 - (within - covariances) / (covariances[:, :1] + means.var(axis=1, ddof=1)[:, None])
    correlations[:, 0] = 1
    pairs = correlations[:, 0::2] + correlations[:, 1::2]
    pairs[:, -1] = 0
    used = np.logical_and.accumulate(pairs > 0, axis=1)
    beyond = np.maximum(correlations[np.arange(len(pairs)), 2 * used.sum(axis=1)], 0)
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * used).sum(axis=1) - 1 + beyond
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
