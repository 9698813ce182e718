"""The result of `lf.paired` with `method="bayes"`."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from linkfit.inference.estimate import tail_of
from linkfit.model.parameter_table import Name
from linkfit.numerics.types import Array
from linkfit.ratings.results import Paired
from linkfit.results.posterior import PosteriorResult


class PairedPosteriorResult(Paired, PosteriorResult):
    """The draws of a league's abilities and other parameters."""

    @cached_property
    def _strengths(self) -> Array:
        """(players, all draws)."""
        if self.pairing.hierarchical:
            return self.findings.values.effects[self._group][:, 0].T
        return self._coefficients[: len(self.players)]

    def _abilities(self) -> Array:
        return self._strengths.mean(axis=1)

    def _ability_errors(self) -> Array:
        return self._strengths.std(axis=1, ddof=1)

    def _ability_limits(self, level: float) -> Array:
        return np.quantile(self._strengths, [tail_of(level), 1 - tail_of(level)], axis=1)

    def _ability_draws(self, finite: Array) -> Iterable[Array]:
        return np.array_split(self._strengths.T, 16)

    @cached_property
    def _by_name(self) -> dict[Name, Array]:
        return {f"ability[{player}]": values for player, values in zip(self.players, self._strengths, strict=True)}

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
        abilities = {name: self._by_chain(values) for name, values in self._by_name.items()}
        for values in abilities.values():
            values.flags.writeable = False
        return abilities | dict(super().draws)
