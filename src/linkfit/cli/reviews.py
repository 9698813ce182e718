"""`linkfit meta`, `network` and `accuracy`: a review's summary, with the tables and figures that were asked for."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from linkfit.cli.fitting import estimate, write_files
from linkfit.cli.output import as_json, as_text
from linkfit.cli.parser import Command
from linkfit.cli.tables import flattened, table_as_text
from linkfit.cli.usage import Options, UsageError
from linkfit.errors import check_choice
from linkfit.meta.summary import has_pooled_effect
from linkfit.present.summary import Section, Summary

TableMaker = Callable[[Any, Options], pd.DataFrame | pd.Series]


def _trim_and_fill(result: Any, output: Options) -> pd.DataFrame:
    refit = result.trim_and_fill()
    return refit.pooled().assign(filled=refit.filled)


def _league(result: Any, output: Options) -> pd.DataFrame:
    return result.league(exponentiate="exponentiate" in output)


def _ranking(result: Any, output: Options) -> pd.DataFrame:
    return result.ranking(output.get("better", "lower"))


def _method(name: str) -> TableMaker:
    return lambda result, output: getattr(result, name)()


def _methods(*names: str) -> dict[str, TableMaker]:
    return {name: _method(name) for name in names}


TABLES: dict[str, dict[str, TableMaker]] = {
    "meta": _methods("pooled", "heterogeneity", "studies", "subgroups", "subgroup_test", "leave_one_out", "egger")
    | {"trim_and_fill": _trim_and_fill},
    "network": {"league": _league, "ranking": _ranking} | _methods("heterogeneity", "inconsistency"),
    "accuracy": _methods("accuracy", "studies"),
}


def run(command: Command) -> None:
    output, known = command.output, TABLES[command.name]
    names = [name.replace("-", "_") for name in output.get("tables", ())]
    for name in names:
        check_choice("--tables", name, known)
    if "better" in output and "ranking" not in names:
        raise UsageError("--better says which way to rank, so it needs --tables ranking.")
    result = estimate(command)
    if "exponentiate" in output and (measure := result.review.plan.measure).scale == "identity" and measure.arms:
        raise UsageError(f"--exponentiate is for logarithms, which a {measure.noun} is not.")
    if "json" in output:
        names += _in_summary(command.name, result)
    tables = {name: known[name](result, output) for name in dict.fromkeys(names)}
    write_files(result, output)
    if "json" in output:
        print(as_json(result, "exponentiate" in output, {name: _as_fields(table) for name, table in tables.items()}))
    else:
        print(as_text(result, "exponentiate" in output))
        for name, table in tables.items():
            shown = table_as_text(table if isinstance(table, pd.DataFrame) else table.to_frame("").T)
            print(f"\n{Summary([Section(name.replace('_', ' ').capitalize(), shown)])}")


def _in_summary(command: str, result: Any) -> list[str]:
    """The tables that the summary shows, which JSON has in its place."""
    if command != "meta":
        return ["heterogeneity" if command == "network" else "accuracy"]
    subgroups = ["subgroups", "subgroup_test"] * (result.review.plan.subgroup is not None)
    return [*["pooled"] * has_pooled_effect(result), "heterogeneity", *subgroups]


def _as_fields(table: pd.DataFrame | pd.Series) -> Any:
    return table.to_dict() if isinstance(table, pd.Series) else flattened(table).to_dict("records")
