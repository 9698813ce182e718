"""Average marginal effects: change a variable in every row, through all of its terms, and average the change."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.labels import Label, in_display_order, sort_key
from linkfit.data.partitions import Partitions
from linkfit.data.table import Table
from linkfit.errors import DataError, SeparationWarning, listing, warn
from linkfit.inference.estimate import BaseEstimate, Estimate
from linkfit.inference.margins.averages import AveragedRows, Setting, Totals
from linkfit.inference.margins.changes import Change
from linkfit.inference.margins.columns import individuals
from linkfit.inference.margins.many_levels import level_totals, pays_to_interpolate
from linkfit.inference.margins.quantities import Quantities
from linkfit.inference.margins.terms import ModelTerms, constant_column
from linkfit.inference.predictions.prediction import infinite_coefficients
from linkfit.inference.predictions.unknowns import Unknowns
from linkfit.model.parameter_table import name_index
from linkfit.model.rows import Rows
from linkfit.numerics.slices import slices
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_BLOCK_NUMBERS = 1_500_000
_BATCH_SLOPES = 64  # arrays of derivatives whose totals share one matrix product
_WIDE_BLOCK_ROWS = 16_000
_DRAWN_NUMBERS = 40_000_000  # rows × draws; a posterior of more rows uses fewer of its draws
_FEWEST_DRAWS = 400

Key = tuple[Label, ...]
_SAME_WEIGHT = 1e-12  # the relative difference between two sums over the same rows


class Subtotal(NamedTuple):
    """The totals of some rows, and the rows' weight."""

    weight: float
    totals: Totals

    def __add__(self, other: Any) -> "Subtotal":
        return Subtotal(self.weight + other.weight, self.totals + other.totals)


@dataclass(frozen=True)
class Averaging:
    """The totals that some changes need: of each slope, and then under each distinct setting."""

    unknowns: Unknowns
    terms: ModelTerms
    slopes: Sequence[str]
    settings: Sequence[Setting]

    def by_level(self, at: Mapping[str, Any], by: Sequence[str], rows: Rows) -> dict[Key, Subtotal]:
        weights, table = np.broadcast_to(individuals(self.unknowns.model, rows), rows.count), rows.used_table()
        step = self._block_rows()
        by_key = [(key, chosen) for key, chosen in _split(table, by, weights > 0) if len(chosen)]
        blocks = [(key, chosen[span]) for key, chosen in by_key for span in slices(len(chosen), step)]

        def subtotal(block: tuple[Key, Array]) -> dict[Key, Subtotal]:
            key, chosen = block
            picked = slice(chosen[0], chosen[-1] + 1) if chosen[-1] - chosen[0] == len(chosen) - 1 else chosen
            part = table if len(chosen) == table.rows else table.take(picked)
            part = part.replaced({name: constant_column(value, part.rows) for name, value in at.items()})
            totals = self._totals(AveragedRows(self.unknowns, self.terms, part, weights[chosen]))
            return {key: Subtotal(float(weights[chosen].sum()), totals)}

        return reduce(_merged, in_parallel(subtotal, blocks), {})

    @property
    def _batch(self) -> int:
        """How many settings are totalled together."""
        is_fit = isinstance(self.unknowns.estimate, Estimate)
        return max(_BATCH_SLOPES // max(self.unknowns.mean_function.slope_count, 1), 1) if is_fit else 1

    def _block_rows(self) -> int:
        unknowns, mean_function = self.unknowns, self.unknowns.mean_function
        if isinstance(unknowns.estimate, Estimate):
            dense = sum(placed.term.width // placed.term.cells for placed in self.terms.placed)
            # Each block costs some Python for every change, so a wide model takes blocks no smaller than this.
            dense = min(dense, _BLOCK_NUMBERS // _WIDE_BLOCK_ROWS)
            width = dense + mean_function.slope_count * min(max(len(self.settings), 4), self._batch)
        else:
            width = len(unknowns.draws.parameters) * (mean_function.columns + mean_function.size) * 2
        return max(_BLOCK_NUMBERS // max(width, 1), 16)

    def _totals(self, rows: AveragedRows) -> Totals:
        parts, order = [rows.slope(column) for column in self.slopes], list(range(len(self.slopes)))
        by_factor: dict[str | None, list[int]] = {}
        for number, setting in enumerate(self.settings):
            by_factor.setdefault(setting.factor, []).append(number)
        others = []
        for numbers in by_factor.values():
            if pays_to_interpolate(rows, settings := [self.settings[number] for number in numbers]):
                parts.append(level_totals(rows, settings))
                order += [len(self.slopes) + number for number in numbers]
            else:
                others += numbers
        for at in range(0, len(others), self._batch):
            parts.append(rows.totals([rows.counterfactual(self.settings[n]) for n in others[at : at + self._batch]]))
        return Totals.stacked(parts).take(np.argsort(order + [len(self.slopes) + number for number in others]))


def _merged(first: dict[Key, Subtotal], second: dict[Key, Subtotal]) -> dict[Key, Subtotal]:
    first.update({key: first[key] + each if key in first else each for key, each in second.items()})
    return first


def _split(table: Table, by: Sequence[str], counted: Array) -> Iterator[tuple[Key, Array]]:
    """The counted rows in each combination of levels."""
    positions = np.flatnonzero(counted)
    if not by:
        yield (), positions
        return
    factors = [table.factor(name) for name in by]
    codes = pd.DataFrame({i: factor.codes[positions] for i, factor in enumerate(factors)})
    for key, rows in codes.groupby(list(codes.columns)).indices.items():
        if min(key := np.atleast_1d(key)) >= 0:
            yield tuple(factor.levels[code] for factor, code in zip(factors, key, strict=True)), positions[rows]


def marginal_effects(
    estimate: BaseEstimate,
    parts: Partitions[Rows],
    changes: Sequence[Change],
    at: Mapping[str, Any],
    by: Sequence[str],
    *,
    ratios: bool,
    contrast: bool,
    groups: str,
    level: float,
) -> pd.DataFrame:
    """The changes' average effects over the rows, for each value in `at` and level of `by`."""
    count = 1 if isinstance(estimate, Estimate) else max(parts.reduce(operator.attrgetter("count")), 1)
    unknowns = Unknowns(estimate, groups, max(_DRAWN_NUMBERS // count, _FEWEST_DRAWS))
    slopes = [str(change.column) for change in changes if change.is_slope]
    settings = list(dict.fromkeys(each for c in changes for each in (c.before, c.after) if each is not None))
    averaging = Averaging(unknowns, ModelTerms(estimate.model), slopes, settings)
    varied = [name for name, values in at.items() if np.ndim(values)]
    effects: dict[Key, Quantities] = {}
    is_infinite = np.zeros(len(changes), bool)
    for values in product(*(values if np.ndim(values) else [values] for values in at.values())):
        fixed = dict(zip(at, values, strict=True))
        found = parts.reduce(partial(averaging.by_level, fixed, by), _merged)
        for key in _in_order(list(found), by, parts):
            each, at_limit = _effects(averaging, changes, found[key], ratios)
            effects[(*(fixed[name] for name in varied), *key)], is_infinite = each, is_infinite | at_limit
    if not effects:
        raise DataError("No rows are left to average over: each has a missing value or no weight.")
    _explain(estimate, changes, list(effects.values()), is_infinite, ratios)
    if contrast:
        first, *others = effects
        if not others:
            raise DataError("contrast=True needs two or more levels of by=, or a list of values in at=.")
        effects = {key: effects[key] - effects[first] for key in others}
    names: list[Any] = [change.name for change in changes]
    categories = estimate.model.family.form.categories
    index = name_index(list(product(categories, names)) if unknowns.mean_function.columns > 1 else names)
    if varied or by:
        keys = [(*key, *(name if isinstance(name, tuple) else [name])) for key in effects for name in index]
        index = pd.MultiIndex.from_tuples(keys, names=[*varied, *by, *index.names])
    return Quantities.stacked(list(effects.values())).table(unknowns, level, index, exponentiate=ratios)


def _in_order(keys: list[Key], by: Sequence[str], parts: Partitions[Rows]) -> list[Key]:
    """The keys in the order of each column's categories if it declares one, and otherwise sorted."""
    ranks = []
    table = next(iter(parts)).table if by else None
    for at, name in enumerate(by):
        assert table is not None
        factor, met = table.factor(name), sorted({key[at] for key in keys}, key=sort_key)
        levels = dict.fromkeys([*factor.levels, *met] if factor.declared else in_display_order(met))
        ranks.append({level: rank for rank, level in enumerate(levels)})
    return sorted(keys, key=lambda key: [rank[level] for rank, level in zip(ranks, key, strict=True)])


def _effects(
    averaging: Averaging, changes: Sequence[Change], found: Subtotal, ratios: bool
) -> tuple[Quantities, Array]:
    """The differences or log ratios, by column of the mean and then by change; and which changes reach infinity."""
    numbers: dict[Any, int] = {each: i for i, each in enumerate([*averaging.slopes, *averaging.settings])}
    after = found.totals.take(np.array([numbers[change.after or change.column] for change in changes]))
    before = found.totals.take(np.array([numbers[change.before or change.column] for change in changes]))
    columns = averaging.unknowns.mean_function.columns
    is_step = np.array([not change.is_slope for change in changes])
    if ratios:
        effects = after.quantities.log() - before.quantities.log()
        effects = effects.voided((after.quantities.values * before.quantities.values < 0).any(axis=1))
    else:
        effects = (after.quantities - before.quantities.scaled(np.repeat(is_step, columns))).scaled(1 / found.weight)
    is_infinite = ~np.isclose(after.at_limit, before.at_limit * is_step, rtol=_SAME_WEIGHT, atol=0)
    if is_infinite.any() and isinstance(estimate := averaging.unknowns.estimate, Estimate):
        is_infinite &= bool(infinite_coefficients(estimate))
    effects = effects.voided(errors=np.repeat(is_infinite, columns))
    return effects[np.arange(len(effects)).reshape(-1, columns).T.ravel()], is_infinite


def _explain(
    estimate: BaseEstimate, changes: Sequence[Change], effects: Sequence[Quantities], is_infinite: Array, ratios: bool
) -> None:
    """Say why some effects have no value or no error."""
    values = np.concatenate([each.values[:, 0] for each in effects]).reshape(-1, len(changes))
    names, is_lost = [change.name for change in changes], ~np.isfinite(values).all(axis=0) & ~is_infinite
    if is_infinite.any():
        warn(
            f"The effects of {listing(compress(names, is_infinite))} rest on coefficients with no finite estimate, so "
            "they have no standard error. For finite ones, merge levels, or use method='firth' or lf.sample.",
            SeparationWarning,
        )
    table = estimate.model.parameter_table
    aliased = {table.names[i] for i in np.flatnonzero(~estimate.estimated[table.positions])}
    aliased = {name[1] if isinstance(name, tuple) else name for name in aliased}
    if lost := [name for name in compress(names, is_lost) if name not in aliased]:
        reason = "a slope is infinite in some rows, as that of sqrt is at 0. Give two values: variables={name: [a, b]}"
        if estimate.null_direction is not None:
            reason = (
                "they need combinations of the predictors that the data never had (see aliased). Use at= or by= to "
                "keep to those that occur, or drop the aliased terms"
            )
        elif ratios:
            reason = "the two means differ in sign, or one is 0. Use kind='difference'"
        warn(f"The effects of {listing(lost)} are NaN: {reason}.")
    if steps := [change.name for change in changes if change.is_slope and change.is_stepped]:
        warn(
            f"The model changes with {listing(steps)} only in steps, so the slope between them is 0. For the size "
            f"of a step, give two values: variables={{{steps[0]!r}: [a, b]}}."
        )
