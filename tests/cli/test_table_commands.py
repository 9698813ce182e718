"""The commands that give a table from a saved model agree with the Python calls."""

import io

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf

CALLS = {
    "effects m.lf --data d.csv --variables dist=20,100 assoc --at arsenic=1,2 --contrast": lambda fit: (
        fit.marginal_effects({"arsenic": [1, 2]}, variables={"dist": [20, 100], "assoc": None}, contrast=True)
    ),
    "means m.lf assoc --at dist=50 --level 0.9": lambda fit: fit.means("assoc", at={"dist": 50}, level=0.9),
    "means m.lf": lambda fit: fit.means(),
    "pairs m.lf dist --at dist=10,20,40 --by assoc --versus 10 --exponentiate": lambda fit: fit.pairs(
        "dist", "assoc", {"dist": [10, 20, 40]}, versus=10, exponentiate=True
    ),
    "ratios m.lf arsenic --reference 1 --values 2,3": lambda fit: fit.ratios("arsenic", 1, [2, 3]),
    "relativities m.lf --data d.csv": lambda fit: fit.relativities(),
    "actual-expected m.lf --data d.csv --by dist --bins 4": lambda fit: fit.actual_expected(by="dist", bins=4),
    "gini m.lf --data d.csv": lambda fit: pd.DataFrame({"estimate": [fit.gini()]}),
    "table m.lf --pvalues": lambda fit: lf.table(m=fit, pvalues=True).to_frame()["m"],
}


@pytest.fixture
def fit(shell):
    wells = lf.datasets.load("wells")[::5]
    wells.to_csv("d.csv", index=False)
    fit = lf.fit("switch ~ dist * assoc + arsenic + log(arsenic)", wells, "poisson")
    fit.save("m.lf")
    return fit


@pytest.mark.parametrize("line", CALLS, ids=lambda line: line.split()[0])
def test_a_table_is_the_methods_as_text_and_json(shell, fit, line):
    expected = CALLS[line](fit)
    found = pd.DataFrame(shell.json(line))
    assert_allclose(found[expected.columns].astype(float), expected, rtol=1e-10)
    assert len(shell.output(line).splitlines()) > len(expected)


def test_csv_has_a_column_for_each_level_of_the_index(shell, fit):
    sheet = pd.read_csv(io.StringIO(shell.output("relativities m.lf --csv")))
    assert list(sheet.columns[:3]) == ["variable", "level", "relativity"]
    assert_allclose(sheet["relativity"], fit.relativities()["relativity"])


def test_a_test_and_a_journals_table_print(shell, fit):
    fit.save("m.lf", data=True)
    assert shell.output("nonlinearity m.lf arsenic").strip() == str(fit.nonlinearity("arsenic"))
    assert "| Metres " in shell.output("table m.lf --label dist=Metres --format markdown")
