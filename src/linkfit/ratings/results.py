"""The results of `lf.paired`."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linkfit import limits
from linkfit.data.partitions import Partitions
from linkfit.data.sources import open_data
from linkfit.errors import FitError, OptionError, check_choice
from linkfit.inference.estimate import tail_of
from linkfit.inference.prediction import PredictionOptions
from linkfit.model.parameter_table import Name
from linkfit.numerics.types import Array
from linkfit.ratings import tables as paired_tables
from linkfit.ratings.abilities import hierarchical_draws, normal_draws, rank_limits
from linkfit.ratings.games import RESULTS
from linkfit.ratings.pairing import Games, Pairing, group_of_players, players_of
from linkfit.results.base import Result, threaded
from linkfit.results.fit import FitResult

ELO_PER_LOGIT = 400 / math.log(10)
ELO_ORIGIN = 1500.0


def _with_no_draws(chances: pd.DataFrame) -> pd.DataFrame:
    """Add a chance of 0 for a draw, which is NaN where the other chances are."""
    if chances.columns.nlevels == 1:
        return chances.assign(draw=0 * chances["win"])
    return pd.concat({part: _with_no_draws(chances[part]) for part in chances.columns.unique(0)}, axis=1)


class Paired(Result):
    """What fits and posteriors of games share."""

    def __init__(self, *parts: Any, pairing: Pairing):
        """`parts` are those of a fit or of a posterior."""
        super().__init__(*parts)
        self.pairing = pairing

    def _abilities(self) -> Array:
        raise NotImplementedError

    def _ability_errors(self) -> Array:
        raise NotImplementedError

    def _ability_limits(self, level: float) -> Array:
        """(lower and upper, players)."""
        raise NotImplementedError

    def _ability_draws(self, finite: Array) -> Iterable[Array]:
        """Blocks of (draws, these players)."""
        raise NotImplementedError

    @cached_property
    def players(self) -> pd.Index:
        """The players, in the order of `abilities`."""
        return pd.Index(players_of(self.model), name="player")

    @cached_property
    def _origin(self) -> int | None:
        return None if self.pairing.reference is None else self.players.get_loc(self.pairing.reference)

    @property
    def formula(self) -> str:
        """The model in the user's own columns."""
        pairing = self.pairing
        covariates = f", with {pairing.covariates}" if pairing.covariates else ""
        return f"{', '.join(pairing.outcome)} of {pairing.first} against {pairing.second}{covariates}"

    @property
    def _group(self) -> int:
        return group_of_players(self.model)

    @property
    def abilities(self) -> pd.Series:
        """By player, on the logit scale: ±inf for one who won or lost everything."""
        return pd.Series(self._abilities(), self.players, name="ability")

    @property
    def ability_se(self) -> pd.Series:
        """The standard errors of `abilities`, or their posterior standard deviations."""
        return pd.Series(self._ability_errors(), self.players, name="se")

    @property
    def has_errors(self) -> bool:
        """Whether the league is small enough for every player to have a standard error."""
        return True

    @threaded
    def ranking(self, scale: str = "logit", *, level: float = 0.95, intervals: bool | None = None) -> pd.DataFrame:
        """The players, best first: `rank`, `ability`, `se`, `lower`, `upper`, `rank_lower` and `rank_upper`.

        Parameters
        ----------
        scale
            "logit", or "elo", on which an ability of 0 is 1500 and a lead of 400 gives odds of 10 to 1.
        intervals
            False gives only `rank` and `ability`, as does the default for a fit of more than 10,000 players.
        """
        check_choice("scale", scale, ("logit", "elo"))
        tail, abilities = tail_of(level), self.abilities
        unit, origin = (ELO_PER_LOGIT, ELO_ORIGIN) if scale == "elo" else (1.0, 0.0)
        # Rounding keeps players with the same record level.
        ranks = abilities.round(7).rank(method="min", ascending=False).astype("Int64")
        table = pd.DataFrame({"rank": ranks, "ability": origin + unit * abilities})
        if self.has_errors if intervals is None else intervals:
            table["se"] = unit * self.ability_se
            table["lower"], table["upper"] = origin + unit * self._ability_limits(level)
            finite = np.isfinite(abilities.to_numpy())
            reach = rank_limits(self._ability_draws(finite), tail) + np.count_nonzero(abilities == np.inf)
            for name, ends in zip(("rank_lower", "rank_upper"), reach, strict=True):
                table[name] = pd.Series(ends, self.players[finite], dtype="Int64")
        return table.sort_values("rank", kind="stable")

    def _games(self, data: Any) -> Games:
        return data if isinstance(data, Games) else Games(open_data(data), self.pairing, players_of(self.model))

    def _tables(self, data: Any, *arguments: Any, **options: Any) -> Any:
        return super()._tables(self._games(data), *arguments, **options)

    def log_score(self, data: Any) -> float:
        """The mean log probability of the results of held-out games; higher is better."""
        return super().log_score(self._games(data))

    def _predictions(self, data: Any, options: PredictionOptions) -> Partitions[Any]:
        """The first player's chances of a `win`, a `loss` and a `draw`, even in a league that has had no draws."""
        blocks = super()._predictions(data, options)
        return blocks.map(_with_no_draws) if options.kind == "response" and not self.family.constants else blocks

    @threaded
    def crosstable(self, *, ordered: bool = False) -> pd.DataFrame:
        """For each `player` and `opponent` who met: `games`, `win`, `loss`, `draw`, and `expected_win` and so on.

        Each pair is listed from both sides. With `ordered`, `player` is always the first player.
        """
        rows = self.require_rows("crosstable()")
        chances = self.predict()[list(RESULTS)].to_numpy()
        return paired_tables.crosstable(rows, self.players, chances, ordered)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.players):,} players, {self.nobs:,} rows>"


class PairedFitResult(Paired, FitResult):
    """The numbers of a league fitted by maximum likelihood."""

    def _abilities(self) -> Array:
        if not self.pairing.hierarchical:
            return self.findings.coefficients[: len(self.players)]
        modes = self.findings.groups[self._group].modes[0]
        return modes - (modes.mean() if self._origin is None else modes[self._origin])

    @property
    def has_errors(self) -> bool:
        """Whether the league is small enough for every player to have a standard error."""
        return self.model.parameter_table.size <= limits.DENSE_COEFFICIENTS

    def _ability_errors(self) -> Array:
        if not self.has_errors:
            raise FitError(
                f"Standard errors for all {len(self.players):,} players need a dense matrix, and the limit is "
                f"{limits.DENSE_COEFFICIENTS:,} coefficients. Ask for those that you need, as in "
                f"contrast('ability[{self.players[0]}] - ability[{self.players[1]}]')."
            )
        if not self.pairing.hierarchical:
            return self.findings.standard_errors[: len(self.players)]
        own = self.findings.groups[self._group]
        variances, response = own.variances[0, 0], own.response[0]
        if self._origin is not None:
            variances, response = np.array(self.pairing.variances), response - response[self._origin]
        return np.sqrt(variances + np.einsum("ij,ji->i", response, self.findings.covariance.times(response.T)))

    def _ability_limits(self, level: float) -> Array:
        return self._abilities() + np.multiply.outer([-1, 1], self.findings.reach(level) * self._ability_errors())

    def _ability_draws(self, finite: Array) -> Iterable[Array]:
        if self.pairing.hierarchical:
            return hierarchical_draws(self.findings, self._group)
        chosen = np.flatnonzero(finite)
        return normal_draws(self._abilities()[chosen], self.findings.coefficient_covariance()[np.ix_(chosen, chosen)])

    def confint(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[Name] | str | None = None
    ) -> pd.DataFrame:
        """As for any fit. Abilities have profile intervals only if they are measured from a `reference`."""
        if method == "profile" and self._origin is None and not self.pairing.hierarchical:
            parameter_table, count = self.model.parameter_table, len(self.players)
            names = parameter_table.names[count:] if names is None else [names] if isinstance(names, str) else names
            if any(parameter_table.find(name) < count for name in names):
                raise OptionError("A profile interval for an ability needs a fit with reference=.")
        return super().confint(level, method, names=names)

    def poisson_table(self) -> pd.DataFrame:
        """Three rows (two without draws) for each ordered pair that met: `pair`, `result`, `count` and `games`."""
        return paired_tables.poisson_table(self.require_rows("poisson_table()"))
