import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import linkfit as lf
from linkfit.cli.example import fitted
from linkfit.cli.examples import EXAMPLES

# The textbook's Metropolis run is too short for today's checks, as its example says. The shell still shows warnings.
pytestmark = pytest.mark.filterwarnings("ignore::linkfit.ConvergenceWarning")


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_python_that_an_example_shows_gives_what_it_prints(shell, name):
    run, example, names = shell(f"example {name}"), EXAMPLES[name], {}
    printed = run.out
    assert run.status == 0
    assert ("may not represent" in run.err) == bool(run.err) == (name == "betablockers")
    exec("\n".join(line[4:] for line in printed.splitlines() if line.startswith(">>> ")), names)
    results = [names[model.name] for model in example.models]
    assert all(result.summary() in printed for result in results)
    assert_frame_equal(eval(example.closing.python, names), example.closing.table(*results))
    assert lf.datasets.catalogue().loc[name, "credit"] in " ".join(printed.split())


def test_the_commands_that_an_example_shows_run_as_typed(shell):
    printed = shell.output("example gradschool")
    export, fit = (line.removeprefix("$ linkfit ") for line in printed.splitlines() if line.startswith("$ "))
    command, target = export.split(" > ")
    Path(target).write_text(shell.output(command))
    assert shell.output(fit) in printed


def test_without_a_name_the_main_example_runs_and_the_others_are_listed(shell):
    printed = shell.output("example --report page.html")
    assert "Sex[T.Male]" in printed
    assert all(f"linkfit example {name}" in printed for name in lf.datasets.catalogue().index)
    assert "Deaths" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "rows"),
    {
        "vadeaths": 20,
        "cbpp": 56,
        "owls": 599,
        "wells": 3020,
        "gradschool": 400,
        "hsb": 200,
        "birthwt": 189,
        "cake": 270,
        "insurance": 64,
        "betablockers": 22,
        "bcg": 13,
        "smoking": 50,
        "ultrasound": 30,
        "football": 1900,
    }.items(),
)
def test_a_data_set_is_the_same_loaded_read_or_printed(shell, name, rows):
    data = lf.datasets.load(name)
    assert len(data.dropna()) == rows
    assert_frame_equal(pd.read_csv(io.StringIO(shell.output(f"example {name} --csv"))), data)
    assert_frame_equal(lf.read(lf.datasets.path(name)), data, check_dtype=False, check_categorical=False)


@pytest.mark.parametrize(
    ("name", "words", "measure", "low", "high"),
    [
        ("vadeaths", "1.44 times", lambda fit: np.exp(fit.coef["Sex[T.Male]"]), 1.435, 1.445),
        ("wells", "about 1.6 times", lambda logit, probit: (logit.coef / probit.coef).mean(), 1.55, 1.65),
        ("wells", "about 15 points", lambda logit, _: -1e4 * logit.marginal_effects()["estimate"].item(), 14.5, 15.5),
        ("gradschool", "exp(1.05), nearly 3", lambda fit: fit.coef["pared"], 1.045, 1.055),
        ("betablockers", "about a fifth", lambda *fits: 1 - np.exp(fits[-1].coef["mean_effect"]), 0.175, 0.225),
        ("bcg", "halves the risk", lambda review, _: review.pooled().iloc[0, 0], 0.47, 0.53),
        ("smoking", "more than double", lambda network: network.coef.filter(like="counseling").min(), np.log(2), 1),
        ("ultrasound", "three clots in four", lambda test: test.accuracy().iloc[0, 0], 0.72, 0.78),
        ("football", "nearly twice", lambda fit: np.exp(fit.coef["advantage"]), 1.9, 2),
    ],
)
def test_a_number_in_a_notice_is_what_the_models_give(name, words, measure, low, high):
    assert words in EXAMPLES[name].notice
    assert low < measure(*(fitted(name, model) for model in EXAMPLES[name].models)) < high
