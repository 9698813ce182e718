"""`linkfit meta`, `network` and `accuracy`: a review's summary, with the tables and figures that were asked for."""

from typing import Any

import pandas as pd

from linkfit.cli.fitting import estimate, write_files
from linkfit.cli.output import as_json, as_text, flattened, table_as_text
from linkfit.cli.parser import Command
from linkfit.cli.usage import Options, UsageError
from linkfit.errors import check_choice
from linkfit.meta.summary import has_pooled_effect
from linkfit.present.summary import Section, Summary

_TABLES = {
    "meta": (
        "pooled",
        "heterogeneity",
        "studies",
        "subgroups",
        "subgroup_test",
        "leave_one_out",
        "egger",
        "trim_and_fill",
    ),
    "network": ("league", "ranking", "heterogeneity", "inconsistency"),
    "accuracy": ("accuracy", "studies"),
}


def run(command: Command) -> None:
    output = command.output
    names = [name.replace("-", "_") for name in output.get("tables", ())]
    for name in names:
        check_choice("--tables", name, _TABLES[command.name])
    if "better" in output and "ranking" not in names:
        raise UsageError("--better says which way to rank, so it needs --tables ranking.")
    result = estimate(command)
    if "exponentiate" in output and (measure := result.review.plan.measure).scale in ("identity", "z") and measure.arms:
        raise UsageError(f"--exponentiate is for logarithms, which a {measure.noun} is not.")
    if "json" in output:
        names += _in_summary(command.name, result)
    tables = {name: _table(result, name, output) for name in dict.fromkeys(names)}
    write_files(result, output)
    if "json" in output:
        print(as_json(result, "exponentiate" in output, {name: _as_fields(table) for name, table in tables.items()}))
    else:
        print(as_text(result, "exponentiate" in output))
        for name, table in tables.items():
            shown = table_as_text(table if isinstance(table, pd.DataFrame) else table.to_frame("").T)
            print(f"\n{Summary([Section(name.replace('_', ' ').capitalize(), shown)])}")


def _table(result: Any, name: str, output: Options) -> pd.DataFrame | pd.Series:
    """What the result's method of this name gives."""
    if name == "trim_and_fill":
        refit = result.trim_and_fill()
        return refit.pooled().assign(filled=refit.filled)
    if name == "league":
        return result.league(exponentiate="exponentiate" in output)
    if name == "ranking":
        return result.ranking(output.get("better", "lower"))
    return getattr(result, name)()


def _in_summary(command: str, result: Any) -> list[str]:
    """The tables that the summary shows, which JSON has in its place."""
    if command != "meta":
        return ["heterogeneity" if command == "network" else "accuracy"]
    names = ["pooled", "heterogeneity"] if has_pooled_effect(result) else ["heterogeneity"]
    return names if result.review.plan.subgroup is None else [*names, "subgroups", "subgroup_test"]


def _as_fields(table: pd.DataFrame | pd.Series) -> Any:
    return table.to_dict() if isinstance(table, pd.Series) else flattened(table).to_dict("records")
