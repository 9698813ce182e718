"""A result as text for people, or as JSON for programs."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from linkfit.fitted import Fit, Posterior
from linkfit.model.parameter_table import spelled
from linkfit.present.summary import Section, Summary, number, number_table, pvalue
from linkfit.present.wording import rounded
from linkfit.ratings.rated import RatedFit
from linkfit.shrinkage.fitted import PenalizedFit

_MEASURES = ("loglik", "aic", "bic", "deviance", "df_resid", "dispersion")
_UNCERTAINTY = ("se", "statistic", "pvalue", "lower", "upper")
_FORMATS = {
    "pvalue": pvalue,
    "df": rounded,
    "studies": rounded,
    "filled": rounded,
    "rows": "{:,}".format,
    "df_resid": rounded,
    "parameters": rounded,
    **dict.fromkeys(("loglik", "aic", "bic", "delta_aic", "delta_bic", "elpd", "delta_elpd"), "{:.2f}".format),
    "exposure": lambda value: rounded(value, 4),
}
_POSTERIOR_NAMES = {"mean": "estimate", "sd": "se", "q2.5": "lower", "q97.5": "upper"}


def as_text(result: Fit | Posterior, exponentiate: bool, **options: Any) -> str:
    """`options` are those of the result's summary."""
    sections = list(result.summary(**options).sections)
    if exponentiate:
        table, coefficients = _estimates(result, exponentiate), set(result.coef.index)
        ratios = table.loc[[name in coefficients for name in table.index], ["estimate", "lower", "upper"]]
        sections.append(Section("Exponentiated", number_table(ratios)))
    return Summary(sections)


def path_as_text(fit: PenalizedFit) -> str:
    table = fit.path.map(number).assign(nonzero=fit.path["nonzero"].map(str))
    return Summary([Section("Path", table.set_axis(np.where(fit.path["strength"] == fit.strength, "chosen", "")))])


def as_json(result: Fit | Posterior, exponentiate: bool, tables: Mapping[str, Any] = {}) -> str:
    """`tables` are further fields."""
    fields = {
        "formula": result.formula,
        "family": result.family.name,
        "link": str(result.family.curve),
        "nobs": result.nobs,
        "n_dropped": result.n_dropped,
        "converged": result.converged,
        "exponentiated": exponentiate,
        "coefficients": _records(_estimates(result, exponentiate), "term"),
        "aliased": list(map(spelled, result.aliased)),
    }
    if isinstance(result, Fit):
        fields |= {"separated": list(map(spelled, result.separated)), "aux": result.aux}
        fields |= {"varcomp": result.varcomp.to_dict(), **{name: getattr(result, name) for name in _MEASURES}}
        if result.smooth_tests:
            fields["smooths"] = _records(result.smooths, "term")
    else:
        fields["divergences"] = result.divergences
    if isinstance(result, PenalizedFit):
        fields |= {"strength": result.strength, "path": result.path.to_dict("records")}
    return json_text(fields | dict(tables))


def _estimates(result: Fit | Posterior, exponentiate: bool) -> pd.DataFrame:
    """`tidy()`, with a posterior's columns named as a fit's are. A league too large for errors has NaN for them."""
    if isinstance(result, RatedFit) and not result.has_errors:
        estimates = np.exp(result.coef) if exponentiate else result.coef
        return pd.DataFrame({"estimate": estimates} | dict.fromkeys(_UNCERTAINTY, np.nan))
    return result.tidy(exponentiate=exponentiate).rename(columns=_POSTERIOR_NAMES)


def _records(table: pd.DataFrame, key: str) -> list[dict[str, Any]]:
    return [{key: spelled(name), **row} for name, row in zip(table.index, table.to_dict("records"), strict=True)]


def json_text(value: object) -> str:
    return json.dumps(_strict(value), indent=2, allow_nan=False)


def _strict(value: object) -> object:
    """JSON has no NaN or infinity. These strings are what JavaScript's Number and Python's float read."""
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_strict, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value


def table_as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Each column in the format that suits its name."""
    text = pd.DataFrame({name: table[name].map(_FORMATS.get(name, number)).to_numpy() for name in table})
    return text.set_axis(list(map(spelled, table.index)))


def flattened(table: pd.DataFrame) -> pd.DataFrame:
    """For JSON and CSV, each level of the index becomes a column. One that has no name is the `term`."""
    unnamed = iter(["category", "term"][-sum(name is None for name in table.index.names) :])
    names = [next(unnamed) if name is None else name for name in table.index.names]
    flat = table.rename_axis([f"{name}_" if name in table else name for name in names]).reset_index()
    return flat.map(lambda cell: str(cell) if isinstance(cell, pd.Interval) else cell)
