"""The numbers of `lf.rankings`."""

from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.partitions import Partitions, Whole
from linkfit.data.sources import open_data
from linkfit.inference.predictions.prediction import PredictionOptions
from linkfit.matched import shares
from linkfit.matched.results import set_logliks
from linkfit.numerics.types import Array
from linkfit.ratings.contests import Contests, Entrants, table_of_choices
from linkfit.ratings.rated import Rated
from linkfit.results.base import log_mean, refusal, threaded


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
        return float(np.mean(log_mean(logliks)))

    residuals = simulate = check = influence = marginal_effects = refusal(
        "An entrant's rank depends on the others', so that is not for rankings. See predict()."
    )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.players):,} players, {self.nobs:,} contests>"
