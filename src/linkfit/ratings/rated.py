"""The abilities and the ranking of any result that rates players, from games or from races."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linkfit import limits
from linkfit.errors import FitError, OptionError, check_choice
from linkfit.fitted import Fit, Posterior, Presentable
from linkfit.inference.wald import tail_of, tails_of
from linkfit.model.parameter_table import Name
from linkfit.numerics.types import Array
from linkfit.ratings.abilities import errors_of_effects, hierarchical_draws, normal_draws, rank_limits
from linkfit.ratings.contests import Contests
from linkfit.ratings.leaderboard import ELO_PER_LOGIT, Leaderboard
from linkfit.ratings.pairing import Pairing, group_of_players, players_of
from linkfit.results.base import threaded

Setup = Pairing | Contests  # the columns and options of `lf.paired`, or of `lf.rankings`


class Rated(Presentable):
    """A result in which each player has an ability."""

    def __init__(self, *parts: Any, setup: Setup, records: Array | None = None):
        """`parts` are those of a fit or of a posterior. `records` are given only if the rows are not."""
        super().__init__(*parts)
        self.setup, self._saved_records = setup, records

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
        return None if self.setup.reference is None else self.players.get_loc(self.setup.reference)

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

    def _count_records(self) -> Array | None:
        raise NotImplementedError

    @cached_property
    def records(self) -> pd.DataFrame:
        """By player, their `games` and `score`, which is the share of the points that they could have won."""
        found = self._saved_records if self.problem is None else self._count_records()
        games, score = np.full((2, len(self.players)), np.nan) if found is None else found
        return pd.DataFrame({"games": games, "score": score}, self.players).astype({"games": "Int64"})

    @property
    def _elo_unit(self) -> float:
        return ELO_PER_LOGIT

    @threaded
    def leaderboard(self, level: float = 0.95, intervals: bool | None = None) -> Leaderboard:
        """What `ranking` puts on a scale."""
        tail, abilities = tail_of(level), self.abilities
        # Rounding keeps players with the same record level.
        ranks = abilities.round(7).rank(method="min", ascending=False).astype("Int64")
        table = pd.DataFrame({"rank": ranks, "ability": abilities})
        if self.has_errors if intervals is None else intervals:
            table["se"] = self.ability_se
            table["lower"], table["upper"] = self._ability_limits(level)
            finite = np.isfinite(abilities.to_numpy())
            reach = rank_limits(self._ability_draws(finite), tail) + np.count_nonzero(abilities == np.inf)
            for name, ends in zip(("rank_lower", "rank_upper"), reach, strict=True):
                table[name] = pd.Series(ends, self.players[finite], dtype="Int64")
        return Leaderboard(table.join(self.records).sort_values("rank", kind="stable"), self._elo_unit)

    def ranking(
        self, scale: str = "logit", *, anchor: Any = None, level: float = 0.95, intervals: bool | None = None
    ) -> pd.DataFrame:
        """The players, best first: `rank`, `ability`, `se`, `lower`, `upper`, the ranks' limits, `games`, `score`.

        Parameters
        ----------
        scale
            "logit", or "elo", on which an ability of 0 is 1500 and a small lead predicts the score as in chess.
        anchor
            A player and their rating, such as `("Carlsen", 2800)`. Every rating and limit moves by the same amount.
        intervals
            False leaves out the errors and limits, as does the default for a fit of more than 10,000 players.
        """
        check_choice("scale", scale, ("logit", "elo"))
        return self.leaderboard(level, intervals).scaled(scale, anchor)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.players):,} players, {self.nobs:,} rows>"


class RatedFit(Rated, Fit):
    """Abilities by maximum likelihood: the first coefficients, or else the effects of one group-level term."""

    def _abilities(self) -> Array:
        if not self.setup.hierarchical:
            return self.estimate.coefficients[: len(self.players)]
        modes = self.estimate.groups[self._group].modes[0]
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
        if not self.setup.hierarchical:
            return self.estimate.standard_errors[: len(self.players)]
        group = self.estimate.groups[self._group]
        variances, response = group.variances[0, 0], group.response[0]
        if self._origin is not None:
            variances, response = np.array(self.setup.variances), response - response[self._origin]
        return errors_of_effects(self.estimate, variances, response)

    def _ability_limits(self, level: float) -> Array:
        return self._abilities() + np.multiply.outer(
            [-1, 1], self.estimate.critical_value(level) * self._ability_errors()
        )

    def _ability_draws(self, finite: Array) -> Iterable[Array]:
        if self.setup.hierarchical:
            return hierarchical_draws(self.estimate, self._group)
        chosen = np.flatnonzero(finite)
        return normal_draws(self._abilities()[chosen], self.estimate.coefficient_covariance()[np.ix_(chosen, chosen)])

    def confint(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[Name] | str | None = None
    ) -> pd.DataFrame:
        """As for any fit. Abilities have profile intervals only if they are measured from a `reference`."""
        if method == "profile" and self._origin is None and not self.setup.hierarchical:
            parameter_table, count = self.model.parameter_table, len(self.players)
            names = parameter_table.names[count:] if names is None else [names] if isinstance(names, str) else names
            if any(parameter_table.find(name) < count for name in names):
                raise OptionError("A profile interval for an ability needs a fit with reference=.")
        return super().confint(level, method, names=names)


class RatedPosterior(Rated, Posterior):
    """Draws of the abilities, named `ability[PLAYER]`."""

    @cached_property
    def _drawn_abilities(self) -> Array:
        """(players, all draws)."""
        if self.setup.hierarchical:
            return self.estimate.values.effects[self._group][:, 0].T
        return self._coefficients[: len(self.players)]

    def _abilities(self) -> Array:
        return self._drawn_abilities.mean(axis=1)

    def _ability_errors(self) -> Array:
        return self._drawn_abilities.std(axis=1, ddof=1)

    def _ability_limits(self, level: float) -> Array:
        return np.quantile(self._drawn_abilities, tails_of(level), axis=1)

    def _ability_draws(self, finite: Array) -> Iterable[Array]:
        return np.array_split(self._drawn_abilities.T, 16)

    @cached_property
    def _by_name(self) -> dict[Name, Array]:
        return {
            f"ability[{player}]": values for player, values in zip(self.players, self._drawn_abilities, strict=True)
        }

    def _varying(self, named: dict[Name, Array]) -> dict[Name, Array]:
        """The reference's ability is 0 in every draw, so it has no place in tables and checks."""
        held = None if self._origin is None else f"ability[{self.players[self._origin]}]"
        return {name: values for name, values in named.items() if name != held}

    def _parameters(self) -> dict[Name, Array]:
        return self._varying(self._by_name | super()._parameters())

    def _is_logarithm(self, name: Name) -> bool:
        return name in self._by_name or super()._is_logarithm(name)

    def _unlisted_effects(self) -> dict[Name, Array]:
        return self._varying(super()._unlisted_effects())

    @cached_property
    def draws(self) -> Mapping[Name, Array]:
        """By name, a read-only array of chains × draws."""
        return self._read_only(self._by_name) | dict(super().draws)
