"""A regression's estimates in sentences.

A coefficient is read out only where it is the whole effect of its variable, on a scale that people know.
Every other variable gets its average marginal effect.
"""

import math
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import LinkfitWarning
from linkfit.families.ordinal import Ordinal
from linkfit.families.parameters import Location
from linkfit.inference.estimate import Estimate
from linkfit.inference.margins.changes import Change, usual_changes
from linkfit.model.parameter_table import TermBlock, spelled
from linkfit.present import intervals, naming, wording
from linkfit.present.fitted_sample import FittedSample
from linkfit.present.wording import Interval
from linkfit.results.base import Result
from linkfit.results.margins import Margins
from linkfit.terms.coding import INTERCEPT, CodedTerm
from linkfit.terms.grouping import Grouping

_MOST_COLUMNS, _MOST_LEVELS, _MOST_SPLITS, _MOST_CATEGORIES = 25, 12, 4, 4


class Narrator:
    """Puts a result's effects into sentences, one predictor at a time."""

    def __init__(self, result: Result):
        self.result, self.model, self.family = result, result.model, result.family
        self.parameter_table, self.partners = self.model.parameter_table, naming.predictors(self.model)
        # A spread that moves no mean is told apart from the effects on the mean.
        spread = len(self.family.parameters if self.family.spread_moves_mean else self.family.main_parameters)
        self.spread_blocks = [block for block in self.parameter_table.blocks if block.predictor == spread]
        of_mean = [block for block in self.parameter_table.blocks if block.predictor != spread]
        self.blocks = {
            column: [s for s in of_mean if column in naming.term_columns(self.model, s.term)]
            for column in list(self.partners)[:_MOST_COLUMNS]
        }
        self.has_rows, estimate = result.problem is not None, result.estimate
        self.aliased = ~estimate.estimated[self.parameter_table.positions]
        self.separated = estimate.limits() != 0 if isinstance(estimate, Estimate) else np.zeros_like(self.aliased)

    @cached_property
    def sample(self) -> FittedSample:
        return FittedSample(self.result, 5_000 if intervals.is_sampled(self.result) else 50_000)

    def preamble(self) -> str:
        lines = []
        if len(self.partners) > 1:
            lines.append("Each comparison holds the model's other variables fixed.")
        if self.model.groupings:
            names = wording.joined([g.name for g in self.model.groupings])
            lines.append(f"A coefficient holds the effects of {names} fixed, and an average is over their population.")
        if self.has_rows and self.sample.note:
            lines.append(f"Any averages are over {self.sample.note.lower()}.")
        return " ".join([*lines, "An association need not be a cause."])

    def sentences(self) -> Iterator[str]:
        for column, blocks in self.blocks.items():
            curves = [c for c in self.parameter_table.curves if column in naming.term_columns(self.model, c.term)]
            if curves:
                yield from self._about_smooths(column, [curve.term.name for curve in curves])
            elif blocks:
                yield from self._about(column, blocks)
        for block in self.spread_blocks:
            yield from self._about_spread(block)
        if (others := len(self.partners) - len(self.blocks)) > 0:
            yield f"The other {others:,} predictors are in the table at the end."
        if not self.partners:
            yield "The model has no predictors."
        yield from self._about_groups()

    def _about(self, column: str, blocks: list[TermBlock]) -> Iterator[str]:
        """The sentences on a column that has these terms, and no smooth."""
        of_column = self.parameter_table.mask(blocks)
        if len(levels := naming.factor_levels(self.model, column) or ()) > _MOST_LEVELS:
            yield f"The model allows for {column}, whose {len(levels):,} levels are too many to read out."
        elif self._is_whole_effect(column, blocks):
            yield from self._coefficients(blocks[0], str(self._quantity), self.family.curve.name != "identity")
        elif self.aliased[of_column].all():
            yield _inseparable(column)
        elif self.separated[of_column].any():
            names = wording.joined(
                [spelled(self.parameter_table.names[i]) for i in np.flatnonzero(of_column & self.separated)[:4]]
            )
            yield f"The effect of {column} is not read out, because there is no finite estimate of {names}."
        elif not self.has_rows:
            yield f"No single coefficient gives the effect of {column}, and its average effect needs the rows."
        else:
            yield from self._averages(column)

    def _about_smooths(self, column: str, names: list[str]) -> Iterator[str]:
        yield f"The plot of {wording.joined(list(dict.fromkeys(names)))} shows how the effect of {column} varies."
        is_finite = not self.separated.any() and len(naming.factor_levels(self.model, column) or ()) <= _MOST_LEVELS
        if self.has_rows and is_finite:
            yield from self._averages(column)

    def _about_spread(self, block: TermBlock) -> Iterator[str]:
        name, term = self.family.parameters[block.predictor].name, block.term
        if (
            len(term.term) == 1
            and _is_simple(term)
            and term.cells <= _MOST_LEVELS
            and not self.partners.get(term.term[0])
        ):
            yield from self._coefficients(block, f"the parameter {name} is", as_ratio=True)
        elif term.term:
            yield f"The parameter {name} varies with {term.name}; its coefficients are in the table at the end."

    # Coefficients

    @property
    def _quantity(self) -> str | None:
        """What a coefficient adds to or multiplies, with its verb, if that is something that people know."""
        link, family = self.family.curve.name, self.family
        if isinstance(family, Ordinal) and family.ratio:
            named = "" if family.form.counts else f" of {naming.outcome_name(self.model)}"
            return f"the {family.comparison.odds.format(of=named)} are"
        if not family.mean_follows_link:
            return None
        if link == "logit" and family.has_trials:
            return f"the odds of {naming.event_name(self.model)} are"
        return f"the {self._mean} is" if link in ("log", "identity") else None

    @property
    def _mean(self) -> str:
        is_rate = self.family.curve.name == "log" and self.model.spec.roles.exposure and self.family.discrete
        is_rate = is_rate and not self.family.has_trials
        return (
            f"rate of {naming.outcome_name(self.model)}"
            if is_rate
            else naming.mean_name(self.model, per_exposure=False)
        )

    def _is_whole_effect(self, column: str, blocks: list[TermBlock]) -> bool:
        """Whether the column has one plain term, whose coefficients can be read out as its effect."""
        term = blocks[0].term
        is_offset = any(column in node.names() for node in self.model.spec.formula.offsets)
        is_alone = len(blocks) == len(term.term) == 1 and not self.partners[column] and not is_offset
        is_parallel = isinstance(self.family.parameters[blocks[0].predictor], Location)
        return is_alone and _is_simple(term) and is_parallel and self._quantity is not None

    def _coefficients(self, block: TermBlock, quantity: str, as_ratio: bool) -> Iterator[str]:
        """A sentence for each coefficient of a term. `quantity` is what it changes, with its verb."""
        node, shape = self.model.spec.variables[block.term.term[0]], block.term.shapes[0]
        numbers = np.arange(len(self.parameter_table.names))[block.coefficients]
        name, quantity = naming.plain_name(node), naming.sentence_case(quantity)
        for k, values in enumerate(intervals.coefficients(self.result, numbers, 0.95).to_numpy()):
            subject = f"{name} = {shape[k + 1]}" if isinstance(shape, tuple) else name
            if self.aliased[numbers[k]]:
                yield _inseparable(subject)
            elif self.separated[numbers[k]]:
                yield _unbounded(subject + (f" against {shape[0]}" if isinstance(shape, tuple) else ""), values[0])
            elif isinstance(shape, tuple):
                size, limits = self._sized(Interval(*values), as_ratio)
                yield f"{quantity} {size} for {subject} {wording.than(size)} for {shape[0]} ({limits})."
            else:
                is_logarithm = node.calls("log") and len(node.children) == 1
                step = math.log(2) if is_logarithm else self._step(name)
                size, limits = self._sized(Interval(*values).times(step), as_ratio)
                per = f"for each doubling of {node.children[0].text}" if is_logarithm else _per(step, name)
                per = f"for {name} = 1 {wording.than(size)} for 0" if self._is_binary(name) else per
                yield f"{quantity} {size} {per} ({limits})."

    def _sized(self, interval: Interval, as_ratio: bool = True) -> tuple[str, str]:
        """The size of an effect and its limits, in words."""
        if not as_ratio:
            return self._difference(interval)
        with np.errstate(over="ignore"):
            return wording.ratio(Interval(*np.exp(interval)))

    def _difference(self, interval: Interval) -> tuple[str, str]:
        if not self.family.has_trials:
            return wording.difference(interval)
        return wording.difference(interval.times(100), " percentage points", digits=2)

    def _numbers(self, name: str) -> pd.Series | None:
        """The values of a variable such as `log(x)` or of a column, if they are numbers that vary."""
        if not self.has_rows:
            return None
        computed = self.sample.rows.variables.get(name)
        is_plain = isinstance(computed, np.ndarray) and computed.ndim == 1
        values = pd.Series(computed) if is_plain else self.sample.frame.get(name)
        return values if values is not None and values.dtype.kind in "iuf" and values.std() > 0 else None

    def _is_binary(self, name: str) -> bool:
        return (values := self._numbers(name)) is not None and bool(values.isin([0, 1]).all())

    def _step(self, name: str) -> float:
        """A round change in a number, of about its usual spread."""
        if (values := self._numbers(name)) is None:
            return 1.0
        step = 10.0 ** math.floor(math.log10(values.std()))
        return 1.0 if step < 1 and (values.std() > 0.3 or (values % 1 == 0).all()) else step

    # Average marginal effects

    def _averages(self, column: str) -> Iterator[str]:
        """A sentence for each of a column's average marginal effects, split by a partner of few levels."""
        assert isinstance(self.result, Margins)
        changes = [
            c for c in usual_changes(self.model, self.result.column_summaries or {}) if column in self._columns_of(c)
        ]
        partners = self.partners[column]
        levels = naming.factor_levels(self.model, partners[0]) if len(partners) == 1 else None
        is_split = levels and len(levels) <= _MOST_SPLITS and len(levels) * len(changes) <= 2 * _MOST_SPLITS
        by = partners[0] if is_split else None
        for change_group in _by_variable(changes[:_MOST_LEVELS]):
            first = change_group[0]
            as_ratio = self.family.curve.name == "log" and not first.is_slope
            with warnings.catch_warnings(action="ignore", category=LinkfitWarning):  # the sentence says what is NaN
                table = self.result.marginal_effects(
                    by=by,
                    kind="ratio" if as_ratio else "difference",
                    variables=first.factor or column,
                    data=self.sample.frame,
                )
            parts = {f"{by} = {key}": table.loc[key] for key in table.index.unique(0)} if by else {"": table}
            for where, part in parts.items():
                for change in change_group:
                    yield self._average(change, part, as_ratio, where, partners if by is None else [])

    def _columns_of(self, change: Change) -> list[str]:
        """A factor made of several columns is told under the first."""
        return self.model.spec.variables[change.factor].names()[:1] if change.factor else [str(change.column)]

    def _average(self, change: Change, table: pd.DataFrame, as_ratio: bool, where: str, partners: list[str]) -> str:
        """The sentence for one change, from the table of its variable's average effects."""
        categories = self.family.form.categories if self.family.is_categorical else ()
        keys: list[Any] = [(category, change.name) for category in categories] or [change.name]
        rows = table[intervals.COLUMNS].to_numpy()[[list(table.index).index(key) for key in keys]]
        step, caveat = 1.0, f" The model lets this vary with {wording.joined(partners)}." if partners else ""
        if change.factor and change.before and change.after:
            name = naming.plain_name(self.model.spec.variables[change.factor])
            versus, reference = f"for {name} = {change.after.value}", change.before.value
        elif not change.is_slope:
            versus, reference = f"for {change.name} = 1", 0
        else:
            versus, reference = _per(step := self._step(change.name), change.name), None
            if self.sample.frame[change.name].dtype.kind in "Mm":
                versus += ", in days"
            if self._is_bent(change.name):
                caveat += " This is the average slope of a curve, which may be steeper, flatter or reversed in places."
        if change.is_stepped:
            return f"The effect of {change.name} comes in steps, whose sizes are in the table at the end."
        if np.isnan(rows[:, 0]).any():
            return f"The data do not determine the average effect of {change.name}{f' where {where}' if where else ''}."
        sizes = [wording.ratio(Interval(*r)) if as_ratio else self._difference(Interval(*r).times(step)) for r in rows]
        opening = f"On average where {where}" if where else "On average"
        if not categories:
            mean = self._mean if as_ratio else naming.mean_name(self.model, per_exposure=False)
            size, limits = sizes[0]
            if reference is not None:
                versus += f" {wording.than(size)} for {reference}"
            return f"{opening}, the {mean} is {size} {versus} ({limits}).{caveat}"
        if reference is not None:
            versus += f" against {reference}"
        told = range(len(rows)) if len(rows) <= _MOST_CATEGORIES else [rows[:, 0].argmax(), rows[:, 0].argmin()]
        clauses = wording.joined([f"of {categories[k]} is {sizes[k][0]} ({sizes[k][1]})" for k in told])
        return f"{opening}, {versus}, the probability {clauses}.{caveat}"

    def _is_bent(self, column: str) -> bool:
        """Whether the column enters through a basis or in several forms, so that its effect may turn."""
        if any(column in naming.term_columns(self.model, curve.term) for curve in self.parameter_table.curves):
            return True
        estimated = [block for block in self.blocks[column] if not self.aliased[block.coefficients].all()]
        forms = {name for block in estimated for name in block.term.term}
        of_column = [name for name in forms if column in self.model.spec.variables[name].names()]
        return len(of_column) > 1 or self.model.shapes[of_column[0]] != 0

    # Group-level terms

    def _about_groups(self) -> Iterator[str]:
        if not self.model.groupings:
            return
        table = intervals.spreads(self.result, 0.95)
        for grouping in self.model.groupings:
            for a, effect in enumerate(naming.effect_names(self.model, grouping)):
                if sd := grouping.penalty.spread_of(a):
                    yield self._about_effect(grouping, a, f"The {effect}", Interval(*table.loc[sd.name]))

    def _about_effect(self, grouping: Grouping, effect: int, subject: str, spread: Interval) -> str:
        """How much one of a group's effects varies."""
        if not spread.estimate:
            return f"{subject} varies by {grouping.name} no more than chance explains: its spread is put at 0."
        link = self.model.predictors[grouping.predictors[effect]].link.name
        size = wording.with_bounds(spread, "" if link == "identity" else f" on the {link} scale")
        sentence = f"{subject} varies by {grouping.name}, with a standard deviation of {size}."
        if grouping.effects == (INTERCEPT,) and self._quantity and link != "identity":
            size, _ = self._sized(Interval(*[spread.estimate] * 3))
            sentence += f" One standard deviation above the average, {self._quantity} {size}."
        return sentence


def _is_simple(term: CodedTerm) -> bool:
    """Whether a term's first variable is a plain number, or a factor with a reference level."""
    return term.contrasts[0] if isinstance(term.shapes[0], tuple) else term.shapes[0] == 0


def _by_variable(changes: list[Change]) -> list[list[Change]]:
    return [[c for c in changes if c.factor == name] for name in dict.fromkeys(c.factor for c in changes)]


def _per(step: float, name: str) -> str:
    return f"for each increase of {wording.rounded(step)} in {name}"


def _inseparable(subject: str) -> str:
    return f"The effect of {subject} cannot be told apart from the terms before it, whose estimates include it."


def _unbounded(subject: str, limit: float) -> str:
    way = "" if math.isnan(limit) else f": the fit only improves as the coefficient {'rises' if limit > 0 else 'falls'}"
    return f"The effect of {subject} has no finite estimate{way}. See the checks."
