"""The numbers of `lf.fit_each`: one fit for each level of a column."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.columns import Factor
from linkfit.data.labels import Label, has_separated_digits
from linkfit.data.partitions import Whole
from linkfit.data.sources import open_data
from linkfit.data.table import Table
from linkfit.errors import DataError, FitError, LinkfitError, LinkfitWarning, listing, suggestion, warn
from linkfit.inference.estimators.each import estimate_together, stable_order, suits_lockstep
from linkfit.inference.estimators.methods import choose_estimator
from linkfit.inference.estimators.solution import Method
from linkfit.inference.wald import exponentiated, wald_table
from linkfit.model.compared_levels import check_compared_levels
from linkfit.model.parameter_table import Name, name_index
from linkfit.model.problem import Problem
from linkfit.model.specification import Specification
from linkfit.numerics.threads import using_threads
from linkfit.numerics.types import Array
from linkfit.progress import progress
from linkfit.results.fit import FitResult
from linkfit.results.fitting import SomeFit, solve

_TOGETHER_FROM = 200  # levels; fewer take less time one by one than loading the compiled pass does


@dataclass(frozen=True)
class DividedRows(Generic[SomeFit]):
    """A model, and a table whose rows are divided by the levels of one column."""

    kind: Callable[..., SomeFit]
    spec: Specification
    method: Method
    cov: str | None
    table: Table
    by: str

    @cached_property
    def factor(self) -> Factor:
        return self.table.factor(self.by)

    @property
    def levels(self) -> Sequence[Label]:
        return self.factor.levels

    @property
    def dropped(self) -> int:
        return int(np.count_nonzero(self.factor.codes < 0))

    @cached_property
    def _sorted_rows(self) -> tuple[Array, Array]:
        """The rows by level, and where each level's end. Those with no level come first."""
        codes, count = self.factor.codes + 1, len(self.factor.levels) + 1
        return stable_order(codes, count), np.bincount(codes, minlength=count).cumsum()

    def fit(self, code: int, caution: Callable[[str, type[LinkfitWarning]], None]) -> SomeFit:
        """The ordinary fit to one level's rows."""
        order, ends = self._sorted_rows
        problem = Problem.read(self.spec, Whole(self.table.take(order[ends[code] : ends[code + 1]])), is_part=True)
        return solve(self.kind, problem, choose_estimator(problem, self.method, self.cov), caution)


@dataclass(frozen=True)
class SavedFits(Generic[SomeFit]):
    """The fits of a model file, by their levels' codes, in place of the rows from which to make them."""

    by: str
    levels: Sequence[Label]
    dropped: int
    fits: Mapping[int, SomeFit]

    @property
    def spec(self) -> Specification:
        return next(iter(self.fits.values())).model.spec

    @property
    def table(self) -> Table:
        raise FitError("Loaded fits do not have the table that was divided among them. Pass data=.")

    def fit(self, code: int, caution: object) -> SomeFit:
        return self.fits[code]


class CoefficientRows(NamedTuple):
    """Rows of the table of all the coefficients."""

    level: Array
    term: Array  # a number among all the levels' names
    estimate: Array
    se: Array
    df: Array


@dataclass
class LevelEstimates:
    """What the fits gave, gathered as they finish."""

    numbers: dict[Name, int] = field(default_factory=dict)
    entries: list[CoefficientRows] = field(default_factory=list)
    measures: list[pd.DataFrame] = field(default_factory=list)  # `nobs` and `aux`, by the levels' codes
    failed: dict[int, LinkfitError] = field(default_factory=dict)
    cautions: dict[int, list[tuple[str, type[LinkfitWarning]]]] = field(default_factory=dict)

    def add(self, codes: Array, names: list[Name], *columns: Array) -> None:
        """Some levels that have the same coefficients, whose estimates, errors and df are (levels, coefficients)."""
        terms = np.array([self.numbers.setdefault(name, len(self.numbers)) for name in names], int)
        grid = np.broadcast_arrays(codes[:, None], terms, *columns)
        self.entries.append(CoefficientRows(*(each.ravel() for each in grid)))

    def add_fit(self, code: int, fit: FitResult) -> dict[str, float]:
        """Add the coefficients of one level's own fit, and give its row of the measures."""
        estimate, names = fit.estimate, fit.model.parameter_table.names
        self.add(np.array([code]), names, estimate.coefficients, estimate.standard_errors, estimate.coefficient_df)
        return {"nobs": fit.nobs, **fit.aux}

    def add_measures(self, rows: Mapping[int, Mapping[str, float]]) -> None:
        self.measures += [pd.DataFrame.from_dict(rows, "index")] if rows else []


def fit_every_level(divided: DividedRows[Any]) -> LevelEstimates:
    """Most levels are fitted together. The rest, and all if the model does not allow that, are fitted one by one."""
    check_compared_levels(divided.spec, Whole(divided.table))
    found, left = LevelEstimates(), np.ones(len(divided.factor.levels), bool)
    with progress(f"Fitting each {divided.by}", len(left)) as advance:
        if len(left) >= _TOGETHER_FROM:
            with suppress(LinkfitError):  # a fault in some rows fails only their own level
                for codes in _fit_together(divided, found):
                    left[codes] = False
                    advance(len(codes))
        measures = {}
        for code in np.flatnonzero(left).tolist():
            cautions: list[tuple[str, type[LinkfitWarning]]] = []
            try:
                fit = divided.fit(code, lambda *caution, kept=cautions: kept.append(caution))
                measures[code] = found.add_fit(code, fit)
                found.cautions |= {code: cautions} if cautions else {}
            except LinkfitError as error:
                found.failed[code] = error.with_traceback(None)
            advance(1)
    found.add_measures(measures)
    _report_troubles(divided, found)
    return found


def _fit_together(divided: DividedRows[Any], found: LevelEstimates) -> Iterator[Array]:
    codes, table = divided.factor.codes, divided.table
    if codes.min(initial=0) < 0:
        codes, table = codes[codes >= 0], table.take(np.flatnonzero(codes >= 0))
    problem = Problem.read(divided.spec, Whole(table), is_part=True)
    if suits_lockstep(problem, choose_estimator(problem, divided.method, divided.cov)):
        for some in estimate_together(problem, problem.rows.part.keep(codes), len(divided.factor.levels)):
            found.add(some.sets, problem.parameter_table.names, some.coefficients, some.errors, some.df[:, None])
            found.measures.append(pd.DataFrame({"nobs": some.nobs.astype(int), **some.aux}, some.sets))
            yield some.sets


def _report_troubles(divided: DividedRows[Any], found: LevelEstimates) -> None:
    """Refuse if no level has a fit, and otherwise give one warning for each kind of trouble."""
    levels, by = divided.factor.levels, divided.by
    if not levels:
        raise DataError(f"{by!r} has no levels: it is missing in every row, or there are no rows.")
    if len(found.failed) == len(levels):
        raise type(found.failed[0])(f"No level of {by!r} has a fit. For {levels[0]!r}: {found.failed[0]}")
    troubles: dict[tuple[type[LinkfitWarning], str], dict[Label, str]] = {}
    for code, error in found.failed.items():
        troubles.setdefault((LinkfitWarning, "no fit (see .failed)"), {})[levels[code]] = str(error)
    for code, cautions in found.cautions.items():
        for message, category in cautions:
            troubles.setdefault((category, "a warning (see .warnings)"), {})[levels[code]] = message
    for (category, what), messages in troubles.items():
        first, message = next(iter(messages.items()))
        share = f"{len(messages):,} of the {len(levels):,} levels of {by!r} {'has' if len(messages) == 1 else 'have'}"
        warn(f"{share} {what}: {listing(messages)}. For {first!r}: {message}", category)


class EachResult(Mapping[Label, SomeFit]):
    """Maps each level that has a fit to that fit, which is made when it is asked for."""

    def __init__(
        self, divided: DividedRows[SomeFit] | SavedFits[SomeFit], gathered: LevelEstimates, threads: int | None
    ):
        self._divided, self._gathered, self.threads = divided, gathered, threads
        self.inputs: Sequence[Path] = ()  # the files read, which no output may overwrite
        self.by, self.formula, self.family = divided.by, divided.spec.formula.text, divided.spec.family
        self.levels = divided.levels  # those that have no fit too
        self._levels = pd.Index(divided.levels, name=self.by, tupleize_cols=False)
        self._terms = name_index(list(gathered.numbers)).to_flat_index().rename("term")
        entries = CoefficientRows(*map(np.concatenate, zip(*gathered.entries, strict=True)))
        order = stable_order(entries.level, len(self._levels))
        self._entries = CoefficientRows(*(column[order] for column in entries))

    @cached_property
    def _measures(self) -> pd.DataFrame:
        measures = pd.concat([each for each in self._gathered.measures if len(each)]).sort_index()
        return measures.set_axis(self._levels[measures.index])

    def __len__(self) -> int:
        return len(self._levels) - len(self._gathered.failed)

    def __iter__(self) -> Iterator[Label]:
        return (level for code, level in enumerate(self.levels) if code not in self._gathered.failed)

    def __contains__(self, level: object) -> bool:
        return (code := self._code(level)) >= 0 and code not in self._gathered.failed

    def __getitem__(self, level: Label) -> SomeFit:
        if (code := self._code(level)) < 0:
            raise UnknownLevelError(f"{self.by!r} has no level {level!r}. {suggestion(level, self._levels)}")
        if code in self._gathered.failed:
            raise UnknownLevelError(f"The level {level!r} of {self.by!r} has no fit. {self._gathered.failed[code]}")
        with using_threads(self.threads):
            fit = self._divided.fit(code, lambda *_: None)  # its warnings were given with the others'
        fit.threads = self.threads
        return fit

    __eq__, __hash__ = object.__eq__, object.__hash__  # a mapping's would make every fit

    def _code(self, level: object) -> int:
        return int(self._levels.get_indexer([level])[0])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.formula!r}, {self.family.name}, {len(self):,} levels of {self.by!r}>"

    @property
    def failed(self) -> dict[Label, str]:
        """The message for each level that has no fit."""
        return {self.levels[code]: str(error) for code, error in self._gathered.failed.items()}

    @property
    def warnings(self) -> dict[Label, str]:
        """What the fit of each level warned of, such as separation."""
        levels, cautions = self.levels, self._gathered.cautions
        return {levels[code]: " ".join(message for message, _ in each) for code, each in cautions.items()}

    @property
    def n_dropped(self) -> int:
        """The rows that have no level."""
        return self._divided.dropped

    @property
    def nobs(self) -> pd.Series:
        """The observations in each level's fit."""
        return self._measures["nobs"]

    @property
    def aux(self) -> pd.DataFrame:
        """The family's own parameters, such as `theta`, in each level."""
        return self._measures.drop(columns="nobs")

    @property
    def coef(self) -> pd.DataFrame:
        """Levels by terms, with NaN where a level's fit has no such coefficient."""
        return self._wide(self._entries.estimate)

    @property
    def se(self) -> pd.DataFrame:
        """The standard errors, laid out as `coef` is."""
        return self._wide(self._entries.se)

    def _wide(self, values: Array) -> pd.DataFrame:
        codes, rows = np.unique(self._entries.level, return_inverse=True)
        table = np.full((len(codes), len(self._terms)), np.nan)
        table[rows, self._entries.term] = values
        return pd.DataFrame(table, self._levels[codes], self._terms)

    def tidy(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Every fit's `tidy()`, indexed by level and term, with Benjamini and Hochberg's `qvalue` within each term."""
        levels, terms, estimates, errors, df = self._entries
        index = pd.MultiIndex(
            [self._levels, self._terms], [levels, terms], names=[self.by, "term"], verify_integrity=False
        )
        table = wald_table(estimates, errors, df, level, index)
        table.insert(table.columns.get_loc("pvalue") + 1, "qvalue", q_values(table["pvalue"].to_numpy(), terms))
        return exponentiated(table) if exponentiate else table

    def predict(self, data: Any = None, type: str = "response", **options: Any) -> Any:
        """Each row's prediction from the fit of its level, or NaN if that has none. The options are `Fit.predict`'s."""
        if data is None:
            table = self._divided.table
        else:
            spec = self._divided.spec
            wanted = dict.fromkeys([*spec.columns(outcome=False), self.by])
            text = {self.by} if has_separated_digits(self.levels) else set()
            table = open_data(data, text).table(list(wanted), spec.label_columns | {self.by}, every_row=True)
        codes = table.factor(self.by).recoded(self.levels).codes
        frame = table.frame().reset_index(drop=True)
        parts = [
            self[self._levels[code]].predict(rows, type, **options)
            for code, rows in frame.groupby(codes)
            if code >= 0 and code not in self._gathered.failed
        ]
        if not parts:
            raise FitError(f"No row of the new data is in a level of {self.by!r} that has a fit.")
        return pd.concat(parts).reindex(frame.index).set_axis(table.index)

    def predict_blocks(self, data: Any = None, type: str = "response", **options: Any) -> Iterator[Any]:
        """What `predict` gives, as one block, since a level's rows may lie anywhere."""
        return iter([self.predict(data, type, **options)])


class UnknownLevelError(DataError, KeyError):
    """A level that has no fit. It is a KeyError too, as a mapping's should be."""

    __str__ = DataError.__str__


def q_values(pvalues: Array, families: Array) -> Array:
    """Benjamini and Hochberg's adjusted p-values within each family of tests. A NaN is not counted as a test."""
    qvalues, tested = np.full(len(pvalues), np.nan), np.flatnonzero(~np.isnan(pvalues))
    tested = tested[stable_order(families[tested], families.max(initial=0) + 1)]
    for members in np.split(tested, np.flatnonzero(np.diff(families[tested])) + 1):
        falling = members[np.argsort(-pvalues[members])]
        qvalues[falling] = np.minimum.accumulate(pvalues[falling] * len(falling) / np.arange(len(falling), 0, -1))
    return qvalues
