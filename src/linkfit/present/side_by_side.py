"""`lf.table`: several models in one table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.writing import PathLike, replacing
from linkfit.errors import FitError, OptionError
from linkfit.inference.arguments import check_count
from linkfit.inference.wald import exponentiated
from linkfit.model.parameter_table import spelled
from linkfit.present import intervals, tables
from linkfit.present.summaries import folded, in_natural_order
from linkfit.present.summary import Section, Summary, number
from linkfit.results.base import Result
from linkfit.results.criteria import information_criteria
from linkfit.results.fit import FitResult


def table(*results: Result, exponentiate: bool = False, level: float = 0.95, digits: int = 3, **named: Any) -> "Table":
    """Fits and posteriors side by side, with a row for each parameter.

    Models given by keyword are headed by it, and the others by their number. `exponentiate` turns
    coefficients into ratios, and leaves spreads and the family's own parameters as they are.
    `digits` counts significant digits.

    >>> print(lf.table(poisson=first, negbin=second, exponentiate=True).to_markdown())
    """
    models = {f"({number})": result for number, result in enumerate(results, 1)} | named
    if not models:
        raise OptionError("lf.table needs at least one model.")
    for name, result in models.items():
        if not isinstance(result, Result):
            raise OptionError(f"lf.table takes fits and posteriors, one by one, but {name} is {type(result).__name__}.")
    check_count("digits", digits)
    return Table(models, exponentiate, level, digits)


class Table:
    """Shows as text in a terminal and as HTML in a notebook. Each export returns its text, and writes any `path`."""

    def __init__(self, models: Mapping[str, Result], exponentiate: bool, level: float, digits: int):
        self.inputs = [path for result in models.values() for path in result.inputs]
        parts = {name: _parameters(result, exponentiate, level) for name, result in models.items()}
        self._estimates = {name: pd.concat(both) for name, both in parts.items()}
        coefficients, others = zip(*parts.values(), strict=True)
        self._terms = list(dict.fromkeys(term for part in (*coefficients, *others) for term in part.index))
        self._measures, on_measures = _measures(models)
        cells = {
            name: {term: _cell(values, digits) for term, *values in estimates.itertuples()}
            for name, estimates in self._estimates.items()
        }
        self._text = pd.concat([pd.DataFrame(cells, self._terms), self._measures.map(_measure)]).fillna("")
        self._note = f"{'Exponentiated coefficients' if exponentiate else 'Estimates'} with {100 * level:g}% intervals."
        self._note += on_measures
        if any(map(intervals.is_sampled, models.values())):
            self._note += " A posterior gives its medians."
        if not all(folded(result)[0].all() for result in models.values()):
            self._note += " Terms with hundreds of levels are not listed."

    def _summary(self) -> Summary:
        return Summary([Section(table=self._text, lines=[self._note])])

    def __repr__(self) -> str:
        return str(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()

    def to_frame(self) -> pd.DataFrame:
        """The numbers: `estimate`, `lower` and `upper` under each model's name."""
        return pd.concat({name: part.reindex(self._terms) for name, part in self._estimates.items()}, axis=1)

    def to_markdown(self, path: PathLike | None = None) -> str:
        """A pipe table."""
        return self._written(tables.as_markdown(self._text, self._note), path)

    def to_latex(self, path: PathLike | None = None) -> str:
        """A `tabular` that needs the booktabs package."""
        return self._written(tables.as_latex(self._text, self._note, len(self._measures)), path)

    def to_csv(self, path: PathLike | None = None) -> str:
        """Three columns of unrounded numbers for each model. A name such as `=1+1` gets a leading quote."""
        numbers = self.to_frame().astype(object)
        numbers.columns = [" ".join(pair) for pair in numbers.columns]
        return self._written(tables.as_csv(pd.concat([numbers, self._measures.add_suffix(" estimate")])), path)

    def _written(self, text: str, path: PathLike | None) -> str:
        if path is not None:
            with replacing(path, self.inputs) as temporary:
                temporary.write_text(text, encoding="utf-8")
        return text


def _parameters(result: Result, exponentiate: bool, level: float) -> list[pd.DataFrame]:
    """The coefficients, and the other parameters."""
    coefficients = intervals.coefficients(result, in_natural_order(result, folded(result)[0]), level)
    parts = [exponentiated(coefficients) if exponentiate else coefficients, intervals.spreads(result, level)]
    parts = [part.set_axis(list(map(spelled, part.index))) for part in parts]
    # A column may be called sigma or theta too.
    return [parts[0], parts[1].rename(index={name: f"{name} (family)" for name in parts[0].index})]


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


def _measure(value: Any) -> str:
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
