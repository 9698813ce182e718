"""The numbers of `lf.rankings`."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkfit.data.partitions import Partitions, Whole
from linkfit.data.sources import open_data
from linkfit.errors import FitError
from linkfit.inference.checking.loo import Loo, smoothed
from linkfit.inference.intervals import spread_intervals
from linkfit.inference.predictions.prediction import PredictionOptions
from linkfit.matched import shares
from linkfit.matched.results import set_logliks
from linkfit.numerics.types import Array
from linkfit.ratings.contests import Contests, Entrants, table_of_choices
from linkfit.ratings.pooled_choices import PooledSolution
from linkfit.ratings.rated import Rated, RatedFit, RatedPosterior
from linkfit.results.base import threaded

_PROFILED_PLAYERS = 300  # with more, a summary would wait seconds for the spread's profile


class Ranked(Rated):
    """What fits and posteriors of contests share. `nobs` counts contests."""

    setup: Contests
    entrants: Entrants | None = None  # a model file keeps them only with its data

    @property
    def formula(self) -> str:
        """The model in the user's own columns."""
        return f"{self.setup.rank} of {self.setup.player} in {self.setup.contest}"

    def _count_records(self) -> Array | None:
        return self._saved_records

    def require_entrants(self, purpose: str) -> Entrants:
        """The rows that were fitted, or an error that names what needs them."""
        self.require_rows(purpose)
        assert self.entrants is not None
        return self.entrants

    def _predictions(self, data: Any, options: PredictionOptions) -> Partitions[Any]:
        """Each entrant's chance of winning their contest."""
        names = [self.setup.contest, self.setup.player]
        if data is None:
            table = self.require_entrants("predict() without data").table
        else:
            table = open_data(data).table(names, names, every_row=True)
        choices = table_of_choices(table.factor(self.setup.player), table.factor(self.setup.contest), of=table)
        found = shares.predict(self.estimate, options, choices, fitted=data is None)
        return Whole(found.rename("win") if isinstance(found, pd.Series) else found)

    def _contest_logliks(self, entrants: Entrants) -> Array:
        """The log probability of each contest's order, as (draws, contests)."""
        by_choice = set_logliks(self.estimate, self.model.rows(entrants.choices()), self.estimate.draws())[0]
        firsts = np.flatnonzero(np.diff(entrants.contests[entrants.winners], prepend=-1))
        return np.add.reduceat(by_choice, firsts, axis=1)

    @threaded
    def log_score(self, data: Any) -> float:
        """The mean log probability of the orders of held-out contests; higher is better."""
        logliks = self._contest_logliks(Entrants.read(open_data(data), self.setup))
        return float(np.mean(scipy.special.logsumexp(logliks, axis=0) - np.log(len(logliks))))

    def _by_rows_alone(self, *arguments: Any, **options: Any) -> Any:
        """Not for rankings, in which a row has no outcome of its own."""
        raise FitError("An entrant's rank depends on the others', so that is not for rankings. See predict().")

    residuals = simulate = check = influence = marginal_effects = _by_rows_alone

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.players):,} players, {self.nobs:,} contests>"


class RankingsFitResult(Ranked, RatedFit):
    """The numbers of Plackett and Luce's model, fitted by maximum likelihood."""

    @cached_property
    def spread_profile(self) -> Array | None:
        """The spread's 95% profile limits, if they are cheap to find."""
        is_cheap = self.setup.hierarchical and self.problem is not None and len(self.players) <= _PROFILED_PLAYERS
        return self._profile(spread_intervals.USUAL) if is_cheap else None

    def _profile(self, level: float) -> Array:
        solution = self.solution("A profile")
        assert isinstance(solution, PooledSolution)
        return solution.profile_limits(level)

    @threaded
    def varcomp_intervals(self, level: float = 0.95, method: str = "profile") -> pd.DataFrame:
        """`varcomp` with `se`, `lower` and `upper`, by the profile or by Wald's method."""
        is_kept = level == spread_intervals.USUAL and self.spread_profile is not None
        if method == "profile" and self.setup.hierarchical and not is_kept:
            return self._spread_table(self._profile(level))
        return super().varcomp_intervals(level, method)


class RankingsPosteriorResult(Ranked, RatedPosterior):
    """The draws of the abilities in Plackett and Luce's model."""

    def pointwise_logliks(self, purpose: str) -> Array:
        """The log-likelihood of each contest, as (draws, contests)."""
        return self._contest_logliks(self.require_entrants(purpose))

    @threaded
    def loo(self) -> Loo:
        """PSIS-LOO with one contest left out at a time."""
        self.check_loo()
        held_out, k, in_sample = smoothed(self.pointwise_logliks("loo()").T)
        by_contest = pd.Series(held_out, name="elpd"), pd.Series(k, name="pareto_k")
        return Loo(*by_contest, float((in_sample - held_out).sum()), np.ones(len(k)))
