"""Plots of estimates, which need none of the rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from linkfit.errors import OptionError, check_choice
from linkfit.inference.wald import exponentiated
from linkfit.model.parameter_table import Name, spelled
from linkfit.numerics.types import Array
from linkfit.present import intervals, naming
from linkfit.present.canvas import Panel
from linkfit.present.figures.curves import MOST_PANELS
from linkfit.present.panels import NAMED_ROWS, Intervals, Traces
from linkfit.present.sections import in_table_order, listed_coefficients
from linkfit.results.base import Result
from linkfit.results.posterior import PosteriorResult

_MOST_ROWS = 400
_RANK_BINS = 20


def interval_note(level: float, *remarks: str) -> str:
    return "; ".join(filter(None, [f"{100 * level:g}% intervals", *remarks]))


def thinned(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Evenly spaced rows, if all would be too many, and a remark that says so."""
    if len(table) <= _MOST_ROWS:
        return table, "not every row is named" if len(table) > NAMED_ROWS else ""
    chosen = np.linspace(0, len(table) - 1, _MOST_ROWS).round().astype(int)
    return table.iloc[chosen], f"{_MOST_ROWS} of {len(table):,}, evenly spaced"


def slopes(result: Result) -> Array:
    """The numbers of the coefficients worth plotting: no intercepts, players, or terms with hundreds of levels."""
    return in_table_order(result, result.model.parameter_table.slopes & listed_coefficients(result, players=False))


def _chosen(result: Result, names: Sequence[Name] | str | None, level: float, usual: Array) -> tuple[pd.DataFrame, str]:
    """The intervals of the named coefficients or else the `usual` ones, and a remark on any that are left out."""
    parameter_table = result.model.parameter_table
    numbers = usual if names is None else np.array([parameter_table.find(name) for name in _listed(names)])
    numbers = numbers if len(numbers) else np.arange(min(len(parameter_table.names), NAMED_ROWS))
    table, remark = thinned(intervals.coefficients(result, numbers, level))
    return table.set_axis([naming.coefficient_label(result.model, name) for name in table.index]), remark


def _listed(names: Sequence[Name] | str) -> list[Name]:
    if not len(names):
        raise OptionError("names= is empty. Leave it out to plot the usual parameters.")
    return [names] if isinstance(names, str) else list(names)


def coefficients(result: Result, names: Sequence[Name] | str | None = None, level: float = 0.95) -> list[Panel]:
    table, remark = _chosen(result, names, level, slopes(result))
    link = result.family.curve.name
    scale = "Coefficient" if link == "identity" else f"Coefficient, on the {link} scale"
    return [Intervals(series={"": table}, title=subject(result), xlabel=scale, note=interval_note(level, remark))]


def ratios(result: Result, names: Sequence[Name] | str | None = None, level: float = 0.95) -> list[Panel]:
    """The exponentiated coefficients, on a logarithmic axis."""
    parameter_table, usual = result.model.parameter_table, slopes(result)
    bases = parameter_table.mask(
        [s for s in parameter_table.blocks if any(isinstance(n, int) and n > 1 for n in s.term.shapes)]
    )
    drops_bases = names is None and bases[usual].any() and not bases[usual].all()  # their ratios mean nothing alone
    table, remark = _chosen(result, names, level, usual[~bases[usual]] if drops_bases else usual)
    has_effects = not result.model.spec.formula.set_columns
    where = "curves are in the plot of effects" if has_effects else "ratios() gives the curves"
    sides = result.model.spec.sides
    main = "ratio for the count part" if "zero" in sides else str(result.family.ratio)
    scale = ", or ".join([main, *("odds ratio of a zero" if name == "zero" else f"ratio of {name}" for name in sides)])
    return [
        Intervals(
            series={"": exponentiated(table)},
            reference=1.0,
            log=True,
            title=subject(result),
            xlabel=naming.sentence_case(scale),
            note=interval_note(level, remark, where if drops_bases else ""),
        )
    ]


def subject(result: Result) -> str:
    """What a plot of coefficients is about, for its title."""
    if result.family.is_binomial:
        return naming.event_name(result.model)
    return "" if result.family.form.counts else naming.outcome_name(result.model)


def groups(
    result: Result, group: str | None = None, effect: str | None = None, level: float = 0.95, labels: bool = True
) -> list[Panel]:
    """A panel for each effect of each grouping factor. Levels are sorted by estimate, and have `labels` or ranks."""
    groupings = result.model.groupings
    if group is not None:
        check_choice("group", group, [grouping.name for grouping in groupings])
    chosen = [(f, g, a) for f, g in enumerate(groupings) if group in (None, g.name) for a in range(len(g.effects))]
    if effect is not None:
        check_choice("effect", effect, dict.fromkeys(grouping.effects[a] for _, grouping, a in chosen))
    link, panels = result.family.curve.name, []
    for factor, grouping, a in [each for each in chosen if effect in (None, each[1].effects[each[2]])][:MOST_PANELS]:
        table = intervals.group_effects(result, factor, a, level).sort_values("estimate", ascending=False)
        table, remark = thinned(table if labels else table.set_axis(range(1, len(table) + 1)))
        panels.append(
            Intervals(
                series={"": table},
                title=f"{grouping.effects[a]}, by {grouping.name}",
                xlabel="Departure from the average" + ("" if link == "identity" else f", on the {link} scale"),
                ylabel=grouping.name if labels else f"{grouping.name}, by rank",
                note=interval_note(level, remark),
            )
        )
    return list(panels)


def _chains(posterior: PosteriorResult, names: Sequence[Name] | str | None) -> dict[str, Array]:
    """By default the first parameters, the spreads, and whichever mixed worst."""
    if names is None:
        table = posterior.tidy().dropna(subset="ess_bulk")
        spreads = list(posterior.spread_draws())[:2]
        wanted = [table["ess_bulk"].idxmin(), *spreads, *table.index[:MOST_PANELS]]
        kept = list(dict.fromkeys(wanted))[:6]
        names = [name for name in table.index if name in kept]
    for name in _listed(names):
        check_choice("names", name, posterior.draws)
    return {spelled(name): posterior.draws[name] for name in _listed(names)}


def trace(result: PosteriorResult, names: Sequence[Name] | str | None = None) -> list[Panel]:
    panels: list[Panel] = []
    for name, draws in _chains(result, names).items():
        kept = np.arange(0, draws.shape[1], draws.shape[1] // 2000 + 1)
        panels.append(Traces(x=kept + 1, values=draws[:, kept], title=name, xlabel="Draw"))
    return panels


def rank(result: PosteriorResult, names: Sequence[Name] | str | None = None) -> list[Panel]:
    """Each chain's histogram of its draws' ranks among all the draws."""
    panels: list[Panel] = []
    for name, draws in _chains(result, names).items():
        edges = np.linspace(0.5, draws.size + 0.5, _RANK_BINS + 1)
        counts = np.array([np.histogram(c, edges)[0] for c in scipy.stats.rankdata(draws).reshape(draws.shape)])
        even = draws.shape[1] / _RANK_BINS
        panels.append(Traces(x=edges, values=counts, even=even, title=name, xlabel="Rank", ylabel="Draws"))
    return panels
