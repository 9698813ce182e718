"""Group-level terms: which effects vary by which factor, and which of them are correlated."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.data.columns import Factor
from linkfit.data.labels import Label
from linkfit.data.text import Spellings
from linkfit.design.matrix import Column, Matrix, Picker, Piece
from linkfit.errors import DataError
from linkfit.formula.evaluation import Variable
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.terms.coding import CodedTerm, dense_columns
from linkfit.terms.markov import Markov
from linkfit.terms.penalty import Penalty


class Neighbours(NamedTuple):
    """For rows at times that a series has no level for: its levels on either side (or -1), and how far they are."""

    before: Array
    since: Array
    after: Array
    until: Array

    @classmethod
    def none(cls, rows: int) -> "Neighbours":
        return cls(np.full(rows, -1), np.ones(rows), np.full(rows, -1), np.ones(rows))

    def take(self, rows: Array | slice) -> "Neighbours":
        return Neighbours(*(column[rows] for column in self))

    def bridge(self, penalty: Markov, spreads: Array) -> tuple[Array, Array, Array]:
        """Given the u on both sides: the weight of each in the row's mean, and its variance, as (draws, rows)."""
        carried, noise = penalty.transitions(spreads, self.before >= 0, self.since)
        onward, later_noise = penalty.transitions(spreads, self.after >= 0, self.until)
        variance = 1 / (noise**-2 + (onward / later_noise) ** 2)
        return variance * carried / noise**2, variance * onward / later_noise**2, variance


class GroupColumns(NamedTuple):
    """One group-level term in some rows: its part of Z. Effect a adds `values[a]` times itself to `predictors[a]`.

    `spreads`, below, has a row of the penalty's reported parameters for each draw.
    """

    codes: Array  # negative for a level that the model has not seen
    levels: int
    predictors: Sequence[int]
    values: Sequence[Column]
    penalty: Penalty
    against: Array | None = None  # a second code, whose effects are subtracted
    neighbours: Neighbours | None = None  # only if linked levels have rows between or beyond them
    against_neighbours: Neighbours | None = None

    def take(self, pick: Picker) -> "GroupColumns":
        return self._replace(
            codes=pick(self.codes),
            values=[pick(values) for values in self.values],
            against=pick(self.against),
            neighbours=self.neighbours and self.neighbours.take(pick.rows),
            against_neighbours=self.against_neighbours and self.against_neighbours.take(pick.rows),
        )

    def whitened(self) -> tuple["GroupColumns", Array]:
        """The same term with better conditioned columns, and the M for which b = M b̃."""
        penalty, values, change = self.penalty.whitened(self.values)
        return self._replace(values=values, penalty=penalty), change

    def _signed_codes(self) -> list[tuple[float, Array, Neighbours | None]]:
        first = (1.0, self.codes, self.neighbours)
        return [first] if self.against is None else [first, (-1.0, self.against, self.against_neighbours)]

    def sides(self, spreads: Array) -> list[tuple[Array, Value]]:
        """Codes, and the weight with which each row takes the effects there. A negative code has no weight."""
        sides: list[tuple[Array, Value]] = []
        for sign, codes, neighbours in self._signed_codes():
            sides.append((codes, sign * (codes >= 0)))
            if neighbours is not None and isinstance(self.penalty, Markov):
                earlier, later, _ = neighbours.bridge(self.penalty, spreads)
                of_new = sign * (codes < 0)
                sides += [(neighbours.before, earlier * of_new), (neighbours.after, later * of_new)]
        return sides

    def times(self, effects: Array, spreads: Array) -> list[tuple[int, Array]]:
        """Zb, from (draws, effects, levels): for each effect its predictor, and what it adds as (draws, rows)."""
        sides = self.sides(spreads)
        return [
            (j, effects[:, a].take(codes, axis=1, mode="clip") * (weights * values))
            for a, (j, values) in enumerate(zip(self.predictors, self.values, strict=True))
            for codes, weights in sides
        ]

    def sparse(self, predictor: int, spreads: Array) -> AnyMatrix:
        """Z for one predictor and one draw, with a column for each of the flattened (effects, levels)."""
        rows = len(self.codes)
        matrix = scipy.sparse.csr_array((rows, len(self.values) * self.levels))
        for codes, weights in self.sides(spreads):
            for a in (a for a, j in enumerate(self.predictors) if j == predictor):
                entries = np.ravel(weights * self.values[a]), a * self.levels + codes.clip(0), np.arange(rows + 1)
                matrix += scipy.sparse.csr_array(entries, shape=matrix.shape)
        return matrix

    def unknown_share(self, spreads: Array, everywhere: bool) -> Value:
        """The multiple of ΛΛ' that is the covariance of a row's effects given the fitted ones, or else given none."""
        return sum([self._unknown_share(spreads, everywhere, *side[1:]) for side in self._signed_codes()], 0.0)

    def _unknown_share(self, spreads: Array, everywhere: bool, codes: Array, neighbours: Neighbours | None) -> Value:
        if not isinstance(penalty := self.penalty, Markov):
            return 1.0 if everywhere else codes < 0
        neighbours = neighbours or Neighbours.none(len(codes))
        if not everywhere:
            return neighbours.bridge(penalty, spreads)[2] * (codes < 0)
        variances = penalty.variances(spreads)
        carried, noise = penalty.transitions(spreads, neighbours.before >= 0, neighbours.since)
        return np.where(codes < 0, carried**2 * variances[:, neighbours.before] + noise**2, variances[:, codes])


def group_matrices(
    groups: Sequence[GroupColumns], rows: int, predictors: Sequence[int]
) -> tuple[list[Matrix], list[Array]]:
    """Z for each of these predictors, and for each factor where its (effects, levels) lie among all their columns."""
    places = [np.empty((len(group.values), group.levels), np.int64) for group in groups]
    matrices, start = [], 0
    for predictor in predictors:
        pieces = []
        for f, (group, place) in enumerate(zip(groups, places, strict=True)):
            for effect in (a for a, j in enumerate(group.predictors) if j == predictor):
                pieces.append(Piece(group.values[effect], group.codes, group.levels, group.against, ("group", f)))
                place[effect], start = np.arange(start, start + group.levels), start + group.levels
        matrices.append(Matrix(rows, pieces))
    return matrices, places


@dataclass(frozen=True)
class Grouping:
    """A group-level term: effects for each level of a factor, and the penalty that gives their distribution."""

    name: str
    factor: str  # whose levels it has
    levels: tuple[Label, ...]
    terms: tuple[CodedTerm, ...]
    effects: tuple[str, ...]  # their names
    columns: tuple[int, ...]  # of each effect, among those of the terms
    predictors: tuple[int, ...]
    penalty: Penalty
    players: bool

    @property
    def column_names(self) -> list[str]:
        """The name of the column that each effect multiplies, whatever its predictor."""
        names = [name for term in self.terms for name in term.coefficients()[0]]
        return [names[column] for column in self.columns] if self.terms else list(self.effects)

    def grouped(self, factor: Factor | None, variables: Mapping[str, Variable], rows: int) -> GroupColumns:
        """The term in some rows. Without a factor, each row is in a new group."""
        if factor is None:
            unknown = np.full(rows, -1, np.int32)
            factor = Factor(unknown, self.levels, against=unknown if self.players else None)
        columns, factor = dense_columns(self.terms, variables), factor.recoded(self.levels)
        values = [columns[c] for c in self.columns]
        return GroupColumns(factor.codes, len(self.levels), self.predictors, values, self.penalty, factor.against)

    def check_new(self, given: Factor, is_new: Array, locate: Callable[[int], str]) -> None:
        """Refuse a level that would count as a new group, but is a known one spelled otherwise."""
        refuse_twins(self.name, self._spellings, given.levels, given.codes, is_new, locate)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.levels)

    def spread_names(self) -> list[str]:
        return [parameter.name for parameter in self.penalty.parameters]


def refuse_twins(
    name: str,
    known: Spellings,
    labels: Sequence[Label] | Array,
    codes: Array,
    rows: Array,
    locate: Callable[[int], str],
) -> None:
    """Refuse any of the marked rows whose label is a known one spelled otherwise."""
    for code in np.unique(codes[rows]).tolist():
        if (twin := known.twin_of(labels[code])) is not None:
            raise DataError(
                f"{name!r} holds {labels[code]!r} in {locate(int(np.argmax(codes == code)))}, "
                f"where the fit had {twin!r}. Write it as the fit did or, for a new group, give it another name."
            )
