"""The samplers, each as the runs that it makes until the draws pass their checks."""

from typing import ClassVar, NamedTuple

DRAWS = 1_000  # kept from each chain, unless the user says how many


class Schedule(NamedTuple):
    """One run of every chain. A later run goes on from where the one before it stopped."""

    warmup: int
    thin: int = 1  # steps for each draw that is kept
    acceptance: float = 0.0  # the rate that warm-up tunes the step size to
    undiverged_acceptance: float | None = None  # in its place, if no trajectory of the run before diverged

    def after(self, divergences: int) -> tuple[int, int, float]:
        """The warm-up, thinning and acceptance rate, given the divergences of the run before."""
        return self.warmup, self.thin, (None if divergences else self.undiverged_acceptance) or self.acceptance


class Sampler:
    """A kind of transition, and how long it runs by default."""

    name: ClassVar[str]
    title: ClassVar[str]
    is_random_walk: ClassVar[bool] = False

    def schedules(
        self, dimension: int, has_groups: bool, draws: int | None, warmup: int | None, acceptance: float | None
    ) -> list[Schedule]:
        """The first run, and those to try if it fails its checks. The last three arguments are the user's, or None."""
        raise NotImplementedError


class NoUTurn(Sampler):
    """The No-U-Turn sampler. If its draws fail their checks, it thins, and tunes smaller steps if need be."""

    name, title = "nuts", "NUTS"
    _WARMUP = 250

    def schedules(
        self, dimension: int, has_groups: bool, draws: int | None, warmup: int | None, acceptance: float | None
    ) -> list[Schedule]:
        first = Schedule(self._WARMUP if warmup is None else warmup, 1, acceptance or (0.85 if has_groups else 0.8))
        length = max(first.warmup, self._WARMUP)
        second = Schedule(2 * length, 2, 0.95, undiverged_acceptance=first.acceptance)
        return [first] if acceptance else [first, second, Schedule(4 * length, 4, 0.99)]


class Metropolis(Sampler):
    """A random walk, with jumps shaped as the normal approximation at the mode.

    It takes about 3 steps for each dimension to forget where it was, so by default it thins in proportion.
    Given a number of draws it is the textbook's: every step is kept, after as many again of warm-up.
    """

    name, title, is_random_walk = "metropolis", "random-walk Metropolis", True
    _THINNING_PER_DIMENSION = 4
    _MOST_THINNING = 400
    _WARMUP_SHARE = 0.25  # of the steps that follow it

    def schedules(
        self, dimension: int, has_groups: bool, draws: int | None, warmup: int | None, acceptance: float | None
    ) -> list[Schedule]:
        if draws is not None:
            return [Schedule(draws if warmup is None else warmup)]
        thin = min(self._THINNING_PER_DIMENSION * dimension, self._MOST_THINNING)
        first = Schedule(int(self._WARMUP_SHARE * DRAWS * thin) if warmup is None else warmup, thin)
        return [first, first._replace(thin=4 * thin)]


SAMPLERS = {sampler.name: sampler for sampler in (NoUTurn(), Metropolis())}
