"""Tests, and linear combinations of coefficients written as text."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkfit.errors import FitError, FormulaError, OptionError, suggestion, warn
from linkfit.inference.estimate import Estimate
from linkfit.linalg.factorizations import Cholesky, unit_columns
from linkfit.model.parameter_table import Name, ParameterTable, name_index, spelled
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

Combination = str | Mapping[Name, float] | Sequence[float] | Array

_TESTED_TOGETHER = 2_000  # coefficients; the test takes the cube of their number
_CLEARLY_REGULAR = 1e-8  # if all of a correlation matrix's eigenvalues are above this, none need be found
_SINGULAR = 1e-13  # an eigenvalue of a correlation matrix below which it has no inverse
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_NO_GAIN = 1e-6  # a likelihood-ratio statistic that stands for 0


@dataclass(frozen=True)
class Test:
    """A χ² test or, where `df_resid` is given, an F test.

    The overdispersion test also has `ratio`, which is X² / df, and the `method` that gave its p-value.
    """

    __test__ = False

    name: str
    statistic: float
    df: float
    pvalue: float
    df_resid: float | None = None
    ratio: float | None = None
    method: str | None = None

    def __repr__(self) -> str:
        return f"{self.name}: {self.finding()}"

    def finding(self) -> str:
        """The statistic, its degrees of freedom and the p-value, as text."""
        kind = "chi-squared" if self.df_resid is None else "F"
        df = " and ".join(f"{round(each, 1):,.10g}" for each in (self.df, self.df_resid) if each is not None)
        ratio = "" if self.ratio is None else f", ratio = {self.ratio:.3g}"
        method = f" ({self.method})" if self.method else ""
        return f"{kind} = {self.statistic:.5g} on {df} df{ratio}, p = {self.pvalue:.3g}{method}"


def chi_squared(name: str, statistic: float, df: float, on_boundary: bool = False) -> Test:
    """A χ² test. On a boundary, such as a variance of 0, the reference is an even mixture on df and df - 1."""
    statistic = max(float(statistic), 0.0) if not math.isnan(statistic) else math.nan
    pvalue = float(scipy.special.chdtrc(df, statistic)) if df > 0 else math.nan
    if on_boundary:
        fewer = float(scipy.special.chdtrc(df - 1, statistic)) if df > 1 else float(statistic < _NO_GAIN)
        name, pvalue = f"{name}, allowing for the boundary", 0.5 * (pvalue + fewer)
    return Test(name, statistic, _whole(df), pvalue)


def f_test(name: str, gain: float, df: float, dispersion: float, df_resid: float) -> Test:
    if not (df > 0 and df_resid > 0):
        return Test(name, math.nan, _whole(df), math.nan, _whole(df_resid))
    statistic = max(gain, 0.0) / df / dispersion if dispersion > 0 else math.inf
    return Test(name, statistic, _whole(df), float(scipy.special.fdtrc(df, df_resid, statistic)), _whole(df_resid))


def _whole(number: float) -> float:
    return int(number) if float(number).is_integer() else number


def read_combinations(
    given: Combination | Sequence[Combination], names: Sequence[Name], references: Sequence[Name] = ()
) -> tuple[list[str], Array, Array]:
    """Labels, weights (a column for each) and constants. `a = b` stands for a - b, and `a = b = c` for two.

    The `references` may be named too, and stand for 0.
    """
    labels, columns = [], []
    reader = _Reader([*names, *references])
    for each in _listed(given, names):
        if isinstance(each, Mapping):
            labels.append(" + ".join(f"{weight:g} * {spelled(name)}" for name, weight in each.items()))
            terms = (weight * reader.unit(name) for name, weight in each.items())
            columns.append(sum(terms, np.zeros(len(reader.names) + 1)))
        else:
            found = reader.read(each)
            labels += [each] if len(found) == 1 else [f"{each} ({i + 1})" for i in range(len(found))]
            columns += found
    if not columns or not all(column[: len(names)].any() for column in columns):
        raise FormulaError(f"{given!r} involves no coefficient.")
    table = np.column_stack(columns)
    return labels, table[: len(names)], table[-1]


def reference_names(table: ParameterTable) -> list[Name]:
    """What the coefficients of the factors' reference levels would be called, such as `race[T.white]`."""
    names: list[Name] = []
    for block in table.blocks:
        term = block.term
        if term.contrasts == (True,) and not term.players and isinstance(levels := term.shapes[0], tuple):
            name, part = f"{term.name}[T.{levels[0]}]", table.predictors[block.predictor].parameter.name
            names.append(name if part is None else (part, name))
    return names


def selecting(numbers: Array, count: int) -> Array:
    """Weights (a column for each) that pick these coefficients out of so many, to be tested together."""
    if len(numbers) > _TESTED_TOGETHER:
        raise FitError(f"A Wald test takes at most {_TESTED_TOGETHER:,} coefficients, and this has {len(numbers):,}.")
    return unit_columns(count, numbers)


def is_several(given: object) -> bool:
    """Whether this is a list of combinations, and not one vector of weights."""
    return isinstance(given, list | tuple) and not all(isinstance(item, Real) for item in given)


def _listed(given: Any, names: Sequence[Name]) -> list[str | Mapping[Name, float]]:
    """Each combination as text, or as weights by name."""
    if isinstance(given, str):
        return [given]
    if isinstance(given, Mapping | pd.Series):
        for name, weight in given.items():
            if not (isinstance(weight, Real) and math.isfinite(weight)):
                raise OptionError(f"The weight of {name!r} must be a finite number, not {weight!r}.")
        return [dict(given.items())]
    if isinstance(given, pd.DataFrame) or not np.iterable(given):
        raise OptionError(f"Give text such as 'a - b', a dict or vector of weights, or a list of such; not {given!r}.")
    items = list(given)
    if not items or not all(isinstance(item, Real) for item in items):
        return [combination for item in items for combination in _listed(item, names)]
    if len(items) != len(names):
        raise OptionError(f"A vector needs a weight for each of the {len(names)} parameters, not {len(items)}.")
    return _listed({name: weight for name, weight in zip(names, items, strict=True) if weight}, names)


class _Reader:
    """A linear expression is a vector: a weight for each name, then a constant.

    Names hold spaces, signs and brackets, so at each point the longest known name is taken.
    """

    def __init__(self, names: Sequence[Name]):
        self.names = names
        self.numbers: dict[str, dict[str, int]] = {}  # by a form without its spaces, then with them
        for i, name in enumerate(names):
            forms = [spelled(name), f"`{spelled(name)}`"]
            if isinstance(name, tuple):
                forms += [repr(name), repr(name).replace("'", '"'), f"{name[0]}:{name[1]}", f"({name[0]},{name[1]})"]
            for form in forms + [form.replace("[T.", "[") for form in forms if "[T." in form]:
                self.numbers.setdefault("".join(form.split()), {})[form] = i
        self.lengths = sorted({len(form) for form in self.numbers}, reverse=True)

    def unit(self, name: Name) -> Array:
        key = "".join(spelled(name).split())
        if key not in self.numbers:
            raise FormulaError(
                f"There is no coefficient {name!r}. {suggestion(spelled(name), map(spelled, self.names))}"
            )
        alike = set(self.numbers[key].values())
        if spelled(name) in self.numbers[key]:
            alike = {self.numbers[key][spelled(name)]}
        if len(alike) > 1:
            choices = " or ".join(repr(self.names[i]) for i in sorted(alike))
            raise FormulaError(f"{name!r} could be {choices}. Write it with its own spaces.")
        return np.eye(1, len(self.names) + 1, alike.pop())[0]

    def read(self, text: str) -> list[Array]:
        self.text, self.rest, self.depth = text, "".join(text.split()), 0
        self.places = [i for i, character in enumerate(text) if not character.isspace()]
        found: list[Array] = []
        while not found or self.take(",") or self.take(";"):
            sides = [self.sum()]
            while self.take("==") or self.take("="):
                sides.append(self.sum())
            found += [left - right for left, right in pairwise(sides)] or sides
        if self.rest:
            raise FormulaError(f"{text!r} is not a sum of coefficients: it stops making sense at {self.rest[:20]!r}.")
        return found

    def take(self, symbol: str) -> bool:
        taken = self.rest.startswith(symbol)
        self.rest = self.rest.removeprefix(symbol)
        return taken

    def sum(self) -> Array:
        total = self.product()
        while self.rest[:1] in ("+", "-"):
            total = total + (self.product() if self.take("+") else self.take("-") * -self.product())
        return total

    def product(self) -> Array:
        left = self.atom()
        while (divides := self.take("/")) or self.take("*"):
            right = self.atom()
            if not divides and not left[:-1].any():
                left, right = right, left
            if right[:-1].any() or (divides and not right[-1]):
                raise FormulaError(f"{self.text!r} is not linear in the coefficients.")
            left = left / right[-1] if divides else left * right[-1]
        return left

    def atom(self) -> Array:
        for length in self.lengths:
            name, after = self.rest[:length], self.rest[length : length + 1]
            if name in self.numbers and not re.match(r"[\w.\[:|]", after):
                places = self.places[-len(self.rest) :][: len(name)]
                self.rest = self.rest[length:]
                return self.unit(self.text[places[0] : places[-1] + 1])
        self.depth += 1
        if self.depth > 200:
            raise FormulaError("The expression has too many numbers, signs and brackets. Give a dict of weights.")
        if self.take("-"):
            return -self.atom()
        if self.take("("):
            inner = self.sum()
            if not self.take(")"):
                raise FormulaError(f"{self.text!r} lacks a closing bracket.")
            return inner
        if number := _NUMBER.match(self.rest):
            self.rest = self.rest[number.end() :]
            return np.append(np.zeros(len(self.names)), float(number[0]))
        return self.unit(re.split(r"[-+*=,;](?![^\[]*\])", self.rest)[0])


def chosen_numbers(parameter_table: ParameterTable, names: Sequence[Name] | Name | None) -> Array:
    """The numbers of all the coefficients, of one (whose name may be a pair), or of several."""
    if names is None:
        return np.arange(len(parameter_table.names))
    is_one = isinstance(names, str) or (isinstance(names, tuple) and names in parameter_table.numbers)
    several: Any = [names] if is_one or not np.iterable(names) else names
    return np.array([parameter_table.find(name) for name in several], int)


def linear_estimates(estimate: Estimate, weights: Array, constants: Array | float) -> tuple[Array, Array]:
    """The combinations' values and covariance. One that separation makes infinite has NaN for its variance."""
    parameter_table = estimate.model.parameter_table
    for number in np.flatnonzero(weights.any(axis=1) & ~estimate.estimated[parameter_table.positions]):
        raise FitError(f"{parameter_table.names[number]!r} is aliased with other columns, so it has no estimate.")
    values, gradients = weights.T @ estimate.finite + constants + estimate.limits(weights), estimate.gradient(weights)
    known = np.isfinite(values)
    return values, np.where(known[:, None] & known, estimate.covariance.quadratic(gradients), np.nan)


def wald_test(estimate: Estimate, weights: Array, constants: Array | float = 0.0) -> Test:
    """Test that these sums of the coefficients (a column of weights and a constant for each) are all 0."""
    if not weights.shape[1]:
        return refer_wald(math.nan, 0, estimate.covariance.df.value)
    values, covariance = linear_estimates(estimate, weights, constants)
    if not np.isfinite(covariance).all():
        raise FitError(
            "That hypothesis has no finite estimate and variance, so no Wald test. "
            "Without a sandwich, drop1() and lf.anova can test it."
        )
    return joint_test(estimate, values, covariance, estimate.gradient(weights))


def joint_test(estimate: Estimate, values: Array, covariance: Array, gradients: Array) -> Test:
    """Test that these functions of the parameters (a column of gradients each) are all 0. Some may repeat others."""
    freedom = estimate.covariance.df
    if freedom.unmeasured is not None and np.isnan(freedom.each(gradients)).any():
        raise FitError(
            "Some of it rests on a single cluster or row, whose noise a sandwich cannot measure. "
            "Merge such levels, or leave them out of the test."
        )
    scale = np.sqrt(abs(covariance.diagonal())) + TINY
    correlation = covariance / scale / scale[:, None]
    if Cholesky.of(correlation - _CLEARLY_REGULAR * np.eye(len(scale))) and (factor := Cholesky.of(correlation)):
        statistic = float(values / scale @ factor.solve(values / scale))
        return refer_wald(statistic, len(scale), freedom.joint(gradients))
    spectrum, vectors = np.linalg.eigh(correlation)
    df = int(np.linalg.matrix_rank(gradients / (abs(gradients).max(axis=0) + TINY)))
    if spectrum[-df] < _SINGULAR:
        raise FitError(
            "The covariance of that hypothesis is singular, as it is with too few clusters. Test fewer at once."
        )
    statistic = float((((values / scale) @ vectors[:, -df:]) ** 2 / spectrum[-df:]).sum())
    independent = gradients if df == len(values) else (gradients / scale) @ vectors[:, -df:]
    return refer_wald(statistic, df, freedom.joint(independent))


def refer_wald(statistic: float, df: int, df_resid: float, name: str = "Wald test") -> Test:
    """Wald's statistic against χ² or, divided by `df`, against F."""
    if df_resid == math.inf:
        return chi_squared(name, statistic, df)
    return f_test(name, statistic, df, 1.0, df_resid)


def wald_test_or_nan(term: Name, test: Callable[[], Test]) -> Test:
    """One row of a table of tests. If there is no test, it is NaN and a warning says why."""
    try:
        return test()
    except FitError as error:
        warn(f"The test of {spelled(term)!r} is NaN. {error}")
        return Test("Wald test", math.nan, math.nan, math.nan, math.nan)


def tabulate_tests(tests: Mapping[Name, Test]) -> pd.DataFrame:
    """A row for each: `statistic`, `df`, `df_resid` (infinite for χ²) and `pvalue`."""
    rows = [(t.statistic, t.df, math.inf if t.df_resid is None else t.df_resid, t.pvalue) for t in tests.values()]
    return pd.DataFrame(rows, name_index(list(tests)), ["statistic", "df", "df_resid", "pvalue"])
