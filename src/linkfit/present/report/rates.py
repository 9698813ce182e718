"""The report's section for a model with exposure: its rating table, and how well it ranks the rows."""

import warnings

import pandas as pd

from linkfit.errors import DataError, LinkfitWarning
from linkfit.inference.margins.columns import exposure_column
from linkfit.inference.margins.relativities import is_multiplicative
from linkfit.present import naming
from linkfit.present.figures.curves import brief
from linkfit.present.summary import Section, number, number_table
from linkfit.results.margins import Margins

_MOST_LEVELS = 40  # of one variable
_MOST_CELLS = 20_000  # of the model's columns, beyond which the table is not computed


def suits(result: Margins) -> bool:
    """Whether the report has this section."""
    return exposure_column(result.model) is not None


def has_rating_table(result: Margins) -> bool:
    """Whether the terms multiply the rate, and are few enough to tabulate."""
    is_small = result.model.parameter_table.size <= _MOST_CELLS and all(
        len(term.term) <= 3 for term in result.model.predictors[0].terms
    )
    return is_small and is_multiplicative(result.model) and result.column_summaries is not None


def sections(result: Margins) -> list[Section]:
    with warnings.catch_warnings(action="ignore", category=LinkfitWarning):  # the checks say what is not finite
        found = [_rating_table(result)] if has_rating_table(result) else []
        return found + ([_ranking(result)] if result.problem is not None else [])


def _rating_table(result: Margins) -> Section:
    """Groups are left out, since their names may be private."""
    table, model = result.relativities(), result.model
    counts = table.groupby(level=0, sort=False).size()
    hidden = [name for name, count in counts.items() if count > _MOST_LEVELS or name in model.group_levels]
    table = table[~table.index.get_level_values(0).isin(hidden)]
    shown = number_table(table[["relativity", "lower", "upper"]], relativity="Relativity")
    if result.problem is not None:
        shown["Exposure"] = table["exposure"].map(lambda x: f"{x:,.0f}" if x >= 100 else number(x, 3))
    names = [f"{variable} = {brief(level)}" if level != "" else variable for variable, level in table.index]
    lines = [f"The {naming.mean_name(model)} is the base rate times the relativities of a row's levels."]
    lines += [f"Those of {', '.join(hidden)} are in relativities()."] if hidden else []
    return Section("Rating table", shown.set_axis(pd.Index(names)), lines)


def _ranking(result: Margins) -> Section:
    try:
        index = f"Gini's index is {result.gini():.3f}, where 0 is no power to rank the rows by their rates."
    except DataError:  # an outcome that is negative, or always 0
        return Section()
    return Section(
        lines=[index, "On the rows fitted that flatters a model. Pass held-out data to gini() and plot('lift')."]
    )
