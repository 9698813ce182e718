"""`lf.table`: several models in one table."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.writing import PathLike, replacing
from linkfit.errors import FitError, OptionError
from linkfit.inference.arguments import check_count
from linkfit.inference.wald import exponentiated
from linkfit.model.parameter_table import spelled
from linkfit.present import intervals, tables
from linkfit.present.row_labels import LabelledRow, Labels, RowKey, coefficient_rows
from linkfit.present.sections import in_table_order, listed_coefficients
from linkfit.present.summary import Section, Summary, journal_pvalue, number
from linkfit.results.base import Result
from linkfit.results.criteria import information_criteria
from linkfit.results.fit import FitResult


def table(
    *results: Result | Mapping[str, Result],
    exponentiate: bool = False,
    pvalues: bool = False,
    labels: Mapping[Any, str] | None = None,
    level: float = 0.95,
    digits: int = 3,
    **named: Any,
) -> "ModelTable":
    """Fits and posteriors side by side as in a journal, with each factor's levels and reference under its name.

    Models given by keyword or in a dict are headed by their key, and the others by their number. `exponentiate`
    turns coefficients into ratios, and leaves spreads and the family's own parameters as they are. `labels` gives
    your words for a column, a (column, level) pair or a parameter. `digits` counts significant digits.

    >>> print(lf.table(crude=first, adjusted=second, exponentiate=True, labels={("race", 2): "Black"}).to_markdown())
    """
    models: dict[str, Any] = {}
    for position, given in enumerate([*results, named], 1):
        models |= {str(k): v for k, v in given.items()} if isinstance(given, Mapping) else {f"({position})": given}
    if not models:
        raise OptionError("lf.table needs at least one model.")
    for name, result in models.items():
        if not isinstance(result, Result):
            raise OptionError(f"lf.table takes fits and posteriors, one by one, but {name} is {type(result).__name__}.")
    check_count("digits", digits)
    parameters = {name: _parameters(result, exponentiate, pvalues, level) for name, result in models.items()}
    body = _body(models, parameters, Labels(labels), "1" if exponentiate else "0", digits)
    measures, on_measures = _measures(models)
    text = pd.concat([body, measures.map(_measure).fillna("").reindex(columns=body.columns, fill_value="")])
    text.columns = ["p" if isinstance(name, tuple) else name for name in text.columns]
    note = (
        f"{'Exponentiated coefficients' if exponentiate else 'Estimates'} with {100 * level:g}% intervals.{on_measures}"
    )
    if any(map(intervals.is_sampled, models.values())):
        note += " A posterior gives its medians."
    if not all(listed_coefficients(result).all() for result in models.values()):
        note += " Terms with hundreds of levels are not listed."
    return ModelTable(parameters, measures, text, note, [path for result in models.values() for path in result.inputs])


class ModelParameters(NamedTuple):
    """One model's intervals: of its coefficients, and of its spreads and its family's own parameters."""

    coefficients: pd.DataFrame
    others: pd.DataFrame

    def stacked(self) -> pd.DataFrame:
        return pd.concat([_spelled(self.coefficients), self.others])


class ModelTable:
    """Several models side by side, as text in a terminal and as HTML in a notebook.

    Each export returns its text, and writes it to any `path` given.
    """

    def __init__(
        self,
        parameters: Mapping[str, ModelParameters],
        measures: pd.DataFrame,
        text: pd.DataFrame,
        note: str,
        inputs: Sequence[Path],
    ):
        self._parameters, self._measures, self._text, self._note = parameters, measures, text, note
        self.inputs = inputs  # the files read, which no export may overwrite

    def __repr__(self) -> str:
        return str(Summary([Section(table=self._text, lines=[self._note])]))

    def _repr_html_(self) -> str:
        indented = self._text.rename(index=lambda name: re.sub(f"^{tables.INDENT}", "\N{EM SPACE}", name))
        return Summary([Section(table=indented, lines=[self._note])])._repr_html_()

    def to_frame(self) -> pd.DataFrame:
        """The numbers: `estimate`, `lower`, `upper` and any `pvalue` under each model's name, by parameter."""
        coefficients, others = zip(*self._parameters.values(), strict=True)
        terms = list(dict.fromkeys(spelled(term) for part in (*coefficients, *others) for term in part.index))
        return pd.concat({name: each.stacked().reindex(terms) for name, each in self._parameters.items()}, axis=1)

    def to_markdown(self, path: PathLike | None = None) -> str:
        """A pipe table."""
        return self._written(tables.as_markdown(self._text, self._note), path)

    def to_latex(self, path: PathLike | None = None) -> str:
        """A `tabular` that needs the booktabs package."""
        return self._written(tables.as_latex(self._text, self._note, len(self._measures)), path)

    def to_csv(self, path: PathLike | None = None) -> str:
        """`to_frame` with all its digits. A name such as `=1+1` gets a leading quote."""
        numbers = self.to_frame().astype(object)
        numbers.columns = [" ".join(pair) for pair in numbers.columns]
        return self._written(tables.as_csv(pd.concat([numbers, self._measures.add_suffix(" estimate")])), path)

    def _written(self, text: str, path: PathLike | None) -> str:
        if path is not None:
            with replacing(path, self.inputs) as temporary:
                temporary.write_text(text, encoding="utf-8")
        return text


def _parameters(result: Result, exponentiate: bool, pvalues: bool, level: float) -> ModelParameters:
    numbers = in_table_order(result, listed_coefficients(result))
    coefficients = intervals.coefficients(result, numbers, level)
    if pvalues and isinstance(result, FitResult):
        estimate = result.estimate
        with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no error
            statistics = estimate.coefficients[numbers] / estimate.errors_of(numbers)
        coefficients["pvalue"] = estimate.pvalues(statistics, estimate.coefficient_df[numbers])
    # A column may be called sigma or theta too.
    others = _spelled(intervals.spreads(result, level))
    others = others.rename(index={name: f"{name} (family)" for name in map(spelled, coefficients.index)})
    return ModelParameters(exponentiated(coefficients) if exponentiate else coefficients, others)


def _spelled(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(list(map(spelled, table.index)))


def _body(
    models: Mapping[str, Result], parameters: Mapping[str, ModelParameters], labels: Labels, no_effect: str, digits: int
) -> pd.DataFrame:
    """The estimates as text. Every model's coefficients come before any model's other parameters."""
    first, last, columns = [], [], {}
    for name, each in parameters.items():
        coefficients = list(coefficient_rows(models[name].model, list(each.coefficients.index), labels))
        others = [LabelledRow(RowKey("", "", term), "", labels(term), term) for term in each.others.index]
        columns[name] = _cells([*coefficients, *others], each.stacked(), no_effect, digits)
        first += coefficients
        last += others
    labels.check_all_used()
    return _laid_out([*first, *last], columns)


def _cells(
    rows: Sequence[LabelledRow], estimates: pd.DataFrame, no_effect: str, digits: int
) -> list[dict[RowKey, str]]:
    """One model's column of estimates, and then any of p-values."""
    values = dict(zip(estimates.index, estimates.to_numpy().tolist(), strict=True))
    found = {row: values[parameter] for row, _, _, parameter in rows if parameter is not None}
    references = {row: f"{no_effect} (reference)" for row, _, _, parameter in rows if parameter is None}
    columns = [references | {row: _cell(each[:3], digits) for row, each in found.items()}]
    if "pvalue" in estimates:
        columns.append({row: journal_pvalue(each[3]) for row, each in found.items() if not np.isnan(each[3])})
    return columns


def _laid_out(rows: Sequence[LabelledRow], columns: Mapping[str, Sequence[Mapping[RowKey, str]]]) -> pd.DataFrame:
    """The rows of all the models, with each factor's levels together under its heading."""
    sections: dict[RowKey, dict[RowKey, LabelledRow]] = {}
    for each in rows:
        sections.setdefault(each.row._replace(name="") if each.row.heading else each.row, {}).setdefault(each.row, each)
    lines: list[tuple[str, RowKey | None]] = []
    for first, *others in (section.values() for section in sections.values()):
        lines += [(first.heading, None)] if first.row.heading else []
        lines += [(tables.INDENT * bool(first.row.heading) + each.label, each.row) for each in (first, *others)]
    cells = {
        (name, "p") if is_test else name: [column.get(row, "") if row else "" for _, row in lines]
        for name, both in columns.items()
        for is_test, column in enumerate(both)
    }
    table = pd.DataFrame(list(zip(*cells.values(), strict=True)), [label for label, _ in lines], range(len(cells)))
    return table.set_axis(pd.Index(list(cells), tupleize_cols=False), axis=1)


def _measures(models: Mapping[str, Result]) -> tuple[pd.DataFrame, str]:
    """The rows under the estimates, and a note on them. Likelihoods appear only where `lf.compare` would give them."""
    described = {
        name: {"Family": f"{result.family.name}, {result.family.curve}", "Observations": result.nobs}
        for name, result in models.items()
    }
    fits = {name: fit for name, fit in models.items() if isinstance(fit, FitResult) and not np.isnan(fit.loglik)}
    note = ""
    try:
        criteria = information_criteria(list(fits.values())).to_dict("records") if fits else []
    except FitError:
        note = " The likelihoods cannot be compared, so they are not shown."
    else:
        for name, row in zip(fits, criteria, strict=True):
            described[name] |= {"Log-likelihood": row["loglik"], "AIC": row["aic"], "BIC": row["bic"]}
        if any(fit.estimator.method.is_restricted for fit in fits.values()):
            note = " Log-likelihood, AIC and BIC are those of the maximum-likelihood fits."
    rows = list(dict.fromkeys(row for each in described.values() for row in each))
    return pd.DataFrame(described, rows, dtype=object), note


def _measure(value: float | str) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.1f}"
    return f"{value:,}" if isinstance(value, int) else value


def _cell(interval: list[float], digits: int) -> str:
    estimate, lower, upper = interval
    if np.isnan(estimate):
        return "not determined"
    if np.isnan(lower):
        return number(estimate, digits)
    return f"{number(estimate, digits)} ({number(lower, digits)}, {number(upper, digits)})"
