"""`linkfit effects`, `means`, `pairs` and the other commands that give a table from saved models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import linkfit as lf
from linkfit.cli.inputs import open_input
from linkfit.cli.lists import split_assignment, split_list
from linkfit.cli.output import flattened, json_text, table_as_text
from linkfit.cli.parser import Command
from linkfit.cli.usage import UsageError
from linkfit.data.text import is_plain
from linkfit.inference.testing.hypotheses import Test
from linkfit.present.summary import Section, Summary
from linkfit.present.tables import as_csv

_METHODS = {
    "effects": "marginal_effects",
    "aux": "aux_intervals",
    "varcomp": "varcomp_intervals",
}


def run(command: Command) -> None:
    options, output = dict(command.verb), command.output
    if len(formats := [f"--{flag}" for flag in ("json", "csv", "format") if flag in output | options]) > 1:
        raise UsageError(f"Give either {formats[0]} or {formats[1]}.")
    if command.reading and "data" not in options:
        raise UsageError(f"--{next(iter(command.reading))} says how to read --data, which is not given.")
    if command.name == "table":
        print(_side_by_side(options, output), end="")
        return
    if command.name == "compare":
        print(_rendered(lf.compare(**_models(options)).rename_axis("model"), output), end="")
        return
    result = lf.load(options.pop("model"))
    if isinstance(result, lf.Fits):
        raise UsageError(f"linkfit {command.name} is for one model, and this file holds one for each {result.by!r}.")
    if "data" in options:
        options["data"] = open_input(command)
    found = _found(result, command.name, _with_values(result, command.name, options))
    if isinstance(found, Test):
        details = {name: value for name in ("ratio", "method") if (value := getattr(found, name)) is not None}
        columns = {name: getattr(found, name) for name in ("statistic", "df", "df_resid", "pvalue")} | details
        table = pd.DataFrame([columns], [options.get("x", found.name)])
        print(_rendered(table, output) if output else f"{found}\n", end="")
    else:
        table = found if isinstance(found, pd.DataFrame) else pd.DataFrame({"estimate": [found]}, [command.name])
        print(_rendered(table, output), end="")


def _found(result: Any, name: str, options: dict[str, Any]) -> Any:
    """The table, test or number that the command asks for."""
    if name == "pool":
        return lf.pool([result, *map(lf.load, options.pop("others"))]).tidy(**options)
    if name == "anova":
        return lf.anova(result, lf.load(path) if (path := options.pop("second", None)) else None, **options)
    if name == "r-squared" and result.model.groupings:
        return pd.DataFrame({"estimate": {**result.r_squared, "icc": result.icc}})
    if name == "r-squared":
        return result.r_squared
    if name == "confint" and "method" in options and not isinstance(result, lf.Fit):
        raise UsageError("--method is for a fit. A posterior's intervals come from its draws.")
    if not hasattr(result, method := _METHODS.get(name, name.replace("-", "_"))):
        raise UsageError(f"linkfit {name} is for a fit, and this file holds a posterior. See linkfit contrast.")
    return getattr(result, method)(**options)


def _with_values(result: lf.Fit | lf.Posterior, name: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options with their words read as the values of their columns."""
    numbers = {column for column, summary in (result.column_summaries or {}).items() if not summary.levels}

    def value(column: str, word: str) -> Any:
        is_number = column in numbers or (result.column_summaries is None and column not in result.model.label_columns)
        return float(word) if is_number and is_plain(word) else word

    def assigned(words: Sequence[str], needs_value: bool) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for word in words:
            column, text = split_assignment(word)
            if text is None and needs_value:
                raise UsageError(f"--at takes a column and its value, such as age=60, not {word!r}.")
            if text is None:
                found |= dict.fromkeys(split_list([word]))
            else:
                values = [value(column, each) for each in split_list([text])]
                found[column] = values[0] if len(values) == 1 else values
        return found

    if "at" in options:
        options["at"] = assigned(options["at"], needs_value=True)
    if name == "effects" and "variables" in options:
        options["variables"] = assigned(options["variables"], needs_value=False)
    if "reference" in options:
        options["reference"] = value(options["x"], options["reference"])
    if "values" in options:
        options["values"] = [value(options["x"], word) for word in options["values"]]
    return options


def _models(options: dict[str, Any]) -> dict[str, Any]:
    """Take the files out of the options, and load each under the shortest name that tells them apart."""
    paths = [options.pop("model"), *options.pop("others", ())]
    stems = [Path(path).stem for path in paths]
    names = stems if len(set(stems)) == len(paths) else paths
    return {name: lf.load(path) for name, path in zip(names, paths, strict=True)}


def _side_by_side(options: dict[str, Any], output: dict[str, Any]) -> str:
    models = _models(options)
    labels: dict[str, Any] = dict(map(split_assignment, options.pop("label", ())))
    if None in labels.values():
        raise UsageError("--label takes a name and its text, such as 'lwt=Weight'.")
    form = "csv" if "csv" in output else options.pop("format", "text")
    table = lf.table(models, labels=labels, **options)
    if "json" in output:
        numbers = table.to_frame().stack(0, future_stack=True).dropna(subset="estimate").rename_axis(["term", "model"])
        return _rendered(numbers, output)
    return f"{table}\n" if form == "text" else str(getattr(table, f"to_{form}")())


def _rendered(table: pd.DataFrame, output: dict[str, Any]) -> str:
    if not output:
        title = f"By {' / '.join(names)}" if all(names := table.index.names) else ""
        return f"{Summary([Section(title, table_as_text(table))])}\n"
    flat = flattened(table)
    if "csv" in output:
        return as_csv(flat.set_index(flat.columns[0]), str(flat.columns[0]))
    return json_text(flat.to_dict("records")) + "\n"
