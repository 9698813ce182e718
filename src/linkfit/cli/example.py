"""`linkfit example`: run a worked example, and show the code that it stands for."""

import shlex
import sys
from typing import Any

import pandas as pd

from linkfit import datasets
from linkfit.cli.examples import EXAMPLES, ExampleModel
from linkfit.cli.figures import check_figures, write_figures
from linkfit.cli.fitting import estimate
from linkfit.cli.parser import Command, parse
from linkfit.data.writing import check_output
from linkfit.present.summary import Section, Summary, number

_MAIN = "vadeaths"


def run(command: Command) -> None:
    name, output = command.verb.get("name", _MAIN), command.output
    path = datasets.path(name)
    if "csv" in output:
        sys.stdout.write(path.read_text(encoding="utf-8"))
        return
    check_figures(output, [check_output(output["report"], kind="HTML page")] if "report" in output else [])
    result = _show(name)
    write_figures(result, output)
    if "report" in output:
        result.report(output["report"])
    if "name" not in command.verb:
        others = [f"  linkfit example {other:<13} {each.topic}" for other, each in EXAMPLES.items() if other != _MAIN]
        print("More examples:", *others, sep="\n")


def fitted(name: str, model: ExampleModel) -> Any:
    """Run a model's shell command on the bundled file."""
    command = parse(shlex.split(model.shell)[1:])
    command.verb["data"] = datasets.path(name)
    return estimate(command)


def _show(name: str) -> Any:
    """Print an example, and return its last model."""
    example, about = EXAMPLES[name], datasets.catalogue().loc[name]
    _print(Section(f"Example {name}, {example.topic}", lines=[about["description"], f"Source: {about['credit']}"]))
    print(f'>>> import linkfit as lf, pandas as pd\n>>> data = lf.datasets.load("{name}")')
    print(f"$ linkfit example {name} --csv > {name}.csv\n")
    results = []
    for model in example.models:
        print(f">>> {model.name} = {model.python}\n$ {model.shell}\n", flush=True)
        results.append(fitted(name, model))
        _print(*results[-1].summary().sections)
    print(f">>> {example.closing.python}")
    _print(Section(table=_as_text(example.closing.table(*results))), Section("What to notice", lines=[example.notice]))
    if example.figures:
        last = example.models[-1]
        print(
            f"To draw the figures:\n$ {last.shell} --plot {' '.join(f'{kind}={kind}.pdf' for kind in example.figures)}"
        )
        print(f'In Python, {last.name}.plot("{example.figures[0]}").savefig("{example.figures[0]}.pdf")\n')
    return results[-1]


def _print(*sections: Section) -> None:
    print(Summary(sections), end="\n\n")


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(lambda cell: number(cell) if isinstance(cell, float) else str(cell))
