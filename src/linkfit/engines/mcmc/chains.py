"""Run chains on threads: start them, tune them together, and collect their draws.

Each chain has its own random numbers, and they meet only between windows of warm-up, so a seed gives the
same draws whatever the number of threads.
"""

import math
import time
from collections.abc import Callable
from threading import Event
from typing import NamedTuple

import numpy as np

from linkfit.engines.mcmc.compiled.steps import (
    ACCEPTANCE,
    DEPTH,
    DIVERGED,
    ENERGY,
    GRADIENT,
    LEAPFROGS,
    LOG_DENSITY,
    LOG_STEP,
    Chain,
    X,
    advance,
)
from linkfit.engines.mcmc.wiring import DensityLayout
from linkfit.errors import FitError
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_WINDOWS = (0.1, 0.25, 0.4, 0.25)  # shares of the warm-up; the metric is learned after the middle two
_UNTUNED_STEPS = 50_000  # of a random walk's warm-up at a time, since each step leaves a report
_PAUSE = 0.1  # seconds between returns to Python, for Ctrl-C and the progress bar
_PROPOSALS = 200  # for each chain's starting point, under importance resampling
_NO_ROWS, _NO_POINTS = np.empty((0, 0)), np.empty((0, 0, 0))
_LEAST_EIGENVALUE = 1e-12  # keeps a learned metric invertible
_CLOCK_TICK = 1e-6  # seconds


class ChainDraws(NamedTuple):
    """The draws that were kept, and what the sampler reported of each."""

    draws: Array  # (chains, draws, recorded numbers)
    reports: Array  # (chains, draws, statistics); where draws were thinned, a divergence is that of any skipped too


class Chains:
    """Markov chains on one posterior, which keep their states from run to run."""

    def __init__(self, wiring: DensityLayout, rng: np.random.Generator, count: int, walks: bool, walled: bool):
        self.wiring, self.walks, self.size = wiring, walks, wiring.size
        self.rngs = rng.spawn(count)
        self.densities = [wiring.density() for _ in range(count)]
        step = 2.4 / math.sqrt(self.size) if walks else 1.2 * self.size**-0.25
        self.chains = [_new_chain(self.size, step, chain_rng, walled) for chain_rng in self.rngs]
        self._stop = Event()
        self._each(self._resample_start if walks else self._scatter_start)

    def _each(self, function: Callable[[int], None]) -> None:
        try:
            in_parallel(function, range(len(self.chains)))
        except BaseException:
            self._stop.set()
            raise

    def start_at(self, c: int, x: Array) -> float:
        """Move a chain, and give the log density there."""
        self.chains[c].state[X] = x
        value = advance(self.densities[c], self.chains[c], self.walks, _NO_ROWS, _NO_ROWS, _NO_POINTS, _NO_ROWS)
        return value if math.isfinite(value) and np.isfinite(self.chains[c].state[GRADIENT]).all() else -math.inf

    def _scatter_start(self, c: int) -> None:
        """Start a chain a little wider than the approximation, drawn in wherever that is far too hopeful."""
        x, peak = self.rngs[c].uniform(-2, 2, self.size), self.start_at(c, np.zeros(self.size))
        if peak == -math.inf:
            raise FitError("The posterior cannot be computed at its own mode. Use the family's default link.")
        while not self.start_at(c, x) > peak - 20 - x @ x:
            x *= 0.5

    def _resample_start(self, c: int) -> None:
        """Start a chain by importance resampling from the approximation, widened to a t on 4 df."""
        rng, size = self.rngs[c], self.size
        best, start = -math.inf, np.zeros(size)
        for _ in range(_PROPOSALS):
            x = rng.standard_normal(size) / math.sqrt(rng.chisquare(4) / 4)
            # The largest log weight plus Gumbel noise is a draw in proportion to the weights.
            score = self.start_at(c, x) + 0.5 * (4 + size) * math.log1p(x @ x / 4) + rng.gumbel()
            best, start = (score, x) if score > best else (best, start)
        self.chains[c].state[X] = start

    def _advance(
        self, count: int, thin: int, tick: Callable[[float], None], visited: Array | None, draws: Array | None
    ) -> Array:
        """Take `count` draws, `thin` steps apart, in every chain, filling any arrays given. Returns their reports."""
        reports = np.zeros((len(self.chains), count, LOG_STEP + 1))

        def work(c: int) -> None:
            done, batch = 0, 1 + 200_000 // (thin * (self.densities[c].plan.rows + 20 * self.size))
            while done < count and not self._stop.is_set():
                began, span = time.perf_counter(), slice(done, min(done + batch, count))
                taken = span.stop - done
                by_step = np.empty((taken * thin, LOG_STEP + 1))
                seen = _NO_POINTS if visited is None else visited[c, span]
                kept = _NO_ROWS if draws is None else draws[c, span]
                if draws is not None and thin > 1:
                    kept = np.empty((len(by_step), draws.shape[2]))
                normals = self.rngs[c].standard_normal((len(by_step), self.size))
                advance(self.densities[c], self.chains[c], self.walks, normals, by_step, seen, kept)
                if draws is not None and thin > 1:
                    draws[c, span] = kept[thin - 1 :: thin]
                reports[c, span] = by_step[thin - 1 :: thin]
                reports[c, span, DIVERGED] = by_step[:, DIVERGED].reshape(taken, thin).max(axis=1)
                tick(taken * thin)
                rate = taken / max(time.perf_counter() - began, _CLOCK_TICK)
                done, batch = span.stop, max(1, min(int(_PAUSE * rate), 2_000_000 // (self.size * thin)))

        def guarded(c: int) -> None:
            try:
                work(c)
            except BaseException:  # Ctrl-C reaches the main thread only
                self._stop.set()
                raise

        self._each(guarded)
        return reports

    def warm_up(self, count: int, acceptance: float, tick: Callable[[float], None]) -> None:
        if self.walks:
            for start in range(0, count, _UNTUNED_STEPS):
                self._advance(min(_UNTUNED_STEPS, count - start), 1, tick, None, None)
            return
        edges = np.rint(np.cumsum(_WINDOWS) * count).astype(int)
        for window, length in enumerate(np.diff(edges, prepend=0).tolist()):
            if not length:
                continue
            for chain in self.chains:
                chain.tuning[1:] = acceptance, 10 * window
            visited = np.empty((len(self.chains), length, 2, self.size))
            reports = self._advance(length, 1, tick, visited, None)
            step = np.median(reports[:, length // 3 :, LOG_STEP].mean(axis=1))
            if window in (1, 2):
                self._learn_metric(visited.reshape(-1, 2, self.size))
            for chain in self.chains:
                chain.tuning[0] = step

    def _learn_metric(self, visited: Array) -> None:
        """Rescale so that points and gradients vary alike. For a normal posterior that is exact, from few draws."""
        wiring, size, learned = self.wiring, len(self.wiring.root), self.wiring.space.size
        visited -= visited.mean(axis=0)
        variances = np.einsum("ipj,ipj->pj", visited, visited) + 5
        scales = (variances[X] / variances[GRADIENT]) ** 0.25
        change = np.diag(scales[:size])
        if len(visited) >= 4 * learned:
            parts = visited[:, X, :learned], visited[:, GRADIENT, :learned]
            points, gradients = (part.T @ part + 5 * np.eye(learned) for part in parts)
            lower = np.linalg.cholesky(gradients)
            values, vectors = np.linalg.eigh(lower.T @ points @ lower)
            stretches = np.maximum(values, _LEAST_EIGENVALUE) ** 0.25
            change[:learned, :learned] = np.linalg.solve(lower.T, vectors * stretches)
        wiring.root[:], wiring.scales[:] = wiring.root @ change, wiring.scales * scales[size:]
        for chain in self.chains:
            x = chain.state[X]
            x[:size], x[size:] = np.linalg.solve(change, x[:size]), x[size:] / scales[size:]

    def sample(self, count: int, thin: int, tick: Callable[[float], None]) -> ChainDraws:
        draws = np.empty((len(self.chains), count, self.wiring.recorded))
        return ChainDraws(draws, self._advance(count, thin, tick, None, draws))


def _new_chain(size: int, step: float, rng: np.random.Generator, walled: bool) -> Chain:
    room = (np.zeros((*shape, size)) for shape in ((2, 3), (2,), (DEPTH + 2, 3)))
    tuning, seed = np.array([math.log(step), 0.0, 0.0]), rng.integers(2**63, size=1, dtype=np.uint64)
    return Chain(np.zeros((2, size)), tuning, seed, walled, *room)


def statistics_of(reports: Array) -> dict[str, Array]:
    """The sampler's reports, under the names that ArviZ gives them."""
    columns = {"acceptance_rate": ACCEPTANCE, "n_steps": LEAPFROGS, "lp": LOG_DENSITY, "energy": ENERGY}
    found = {name: reports[..., column] for name, column in columns.items()}
    return found | {"diverging": reports[..., DIVERGED] > 0, "step_size": np.exp(reports[..., LOG_STEP])}
