"""What `lf.paired` and `lf.rankings` return: fits and posteriors, each with what it finds in its own way."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from linkfit.inference.checking.loo import Loo, smoothed
from linkfit.inference.intervals import spread_intervals
from linkfit.linalg.chains import ChainFactorization
from linkfit.numerics.types import Array
from linkfit.present.summary import Summary
from linkfit.ratings import tables
from linkfit.ratings.abilities import errors_of_effects, independent_draws, variances_from
from linkfit.ratings.pooled_choices import PooledSolution
from linkfit.ratings.rankings import Ranked
from linkfit.ratings.rated import RatedFit, RatedPosterior
from linkfit.ratings.results import Paired
from linkfit.ratings.summary import of_contests, of_games
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec

_PROFILED_PLAYERS = 300  # with more, a summary would wait seconds for the spread's profile


class PairedAnalysis(Paired):
    """Ratings from games with their summary, plots and file, whether fitted or sampled."""

    @threaded
    def summary(self, scale: str = "logit", *, anchor: Any = None) -> Summary:
        """The ranking on the scale asked for, the other parameters, the checks, and how the games were read."""
        return of_games(self, scale, anchor)

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.ratings.presenter import PairedPresenter

        return PairedPresenter(self)

    @classmethod
    def codec(cls) -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.ratings.codec import PairedCodec

        return PairedCodec()


class PairedFit(PairedAnalysis, RatedFit):
    """Abilities by maximum likelihood. `coef` holds them as `ability[PLAYER]`, unless they are hierarchical.

    `predict` gives the first player's chances of a `win`, a `loss` and a `draw`, or with `type="link"` the lead.
    """

    def _abilities(self) -> Array:
        if self.setup.time is None:
            return super()._abilities()
        latest = self.estimate.groups[self._group].modes[0, self._latest]
        return latest - self._origin_weights @ latest

    def _ability_errors(self) -> Array:
        if self.setup.time is None:
            return super()._ability_errors()
        return self._latest_errors(self._origin_weights)

    def _latest_errors(self, origin: Array) -> Array:
        """Of the latest abilities, each less the sum of them all with these weights."""
        response = self.estimate.groups[self._group].response[0, self._latest]
        variances = variances_from(self.estimate, self._group, self._latest, origin)
        return errors_of_effects(self.estimate, variances, response - origin @ response)

    def _ability_draws(self, finite: Array) -> Iterable[Array]:
        if self.setup.time is None:
            return super()._ability_draws(finite)
        if self.estimate.joint and isinstance(self.estimate.joint.curvature, ChainFactorization):
            # Each draw of every history would cost a solve.
            evenly = np.full(len(self.players), 1 / len(self.players))
            return independent_draws(self._abilities(), self._latest_errors(evenly))
        return (block[:, self._latest] for block in super()._ability_draws(finite))

    def _level_estimates(self) -> tuple[Array, Array]:
        found = self.estimate.groups[self._group]
        return found.modes[0], np.sqrt(found.variances[0, 0])

    def poisson_table(self) -> pd.DataFrame:
        """Three rows (two without draws) for each ordered pair that met: `pair`, `result`, `count` and `games`."""
        return tables.poisson_table(self.require_rows("poisson_table()"))


class PairedPosterior(PairedAnalysis, RatedPosterior):
    """Draws of the abilities, named `ability[PLAYER]`. `abilities` holds their means."""

    @cached_property
    def _drawn_abilities(self) -> Array:
        if self.setup.time is None:
            return super()._drawn_abilities
        latest = self.estimate.values.effects[self._group][:, 0, self._latest].T
        return latest - self._origin_weights @ latest

    def _level_estimates(self) -> tuple[Array, Array]:
        draws = self.estimate.values.effects[self._group][:, 0]
        return draws.mean(axis=0), draws.std(axis=0, ddof=1)


class RankingsAnalysis(Ranked):
    """Ratings from contests with their summary, plots and file, whether fitted or sampled."""

    @threaded
    def summary(self, scale: str = "logit", *, anchor: Any = None) -> Summary:
        """The ranking on the scale asked for, with a fit's measures or a posterior's priors and checks."""
        return of_contests(self, scale, anchor)

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.ratings.presenter import RankingsPresenter

        return RankingsPresenter(self)

    @classmethod
    def codec(cls) -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.ratings.codec import RankingsCodec

        return RankingsCodec()


class RankingsFit(RankingsAnalysis, RatedFit):
    """Abilities from races or ballots. `predict` gives each entrant's chance of winning their contest."""

    @cached_property
    def spread_profile(self) -> Array | None:
        """The spread's 95% profile limits, if they are cheap to find."""
        is_cheap = self.setup.hierarchical and self.problem is not None and len(self.players) <= _PROFILED_PLAYERS
        return self._profile_spreads(spread_intervals.USUAL) if is_cheap else None

    def _profile_spreads(self, level: float) -> Array:
        solution = self.solution("A profile")
        assert isinstance(solution, PooledSolution)
        return solution.profile_limits(level)


class RankingsPosterior(RankingsAnalysis, RatedPosterior):
    """Draws of the abilities, named `ability[PLAYER]`. `abilities` holds their means."""

    def pointwise_logliks(self, purpose: str) -> Array:
        """The log-likelihood of each contest, as (draws, contests)."""
        return self._contest_logliks(self.require_entrants(purpose))

    @threaded
    def loo(self) -> Loo:
        """PSIS-LOO with one contest left out at a time."""
        self.check_loo()
        logliks = self.pointwise_logliks("loo()").T
        return Loo.of(smoothed(logliks), np.ones(len(logliks)))
