import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.present.tables import spreadsheet_text

INTERVAL = ["estimate", "lower", "upper"]


@pytest.mark.parametrize("text", ["=1+1", "+a", "-1+2", "@SUM(A1)", "\tx", "\r=1", " =1"])
def test_a_formula_is_quoted(text):
    assert spreadsheet_text(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-1.5", "+3", "-2e-05", "-inf", "a=b", "50-54", ""])
def test_numbers_and_plain_text_are_left_alone(text):
    assert spreadsheet_text(text) == text


def test_models_line_up_by_name(rates):
    small = lf.fit("Deaths ~ Sex", lf.datasets.load("vadeaths"), "poisson", exposure="Population")
    table = lf.table(small, full=rates, exponentiate=True)
    numbers = table.to_frame()
    assert_allclose(numbers["full"].loc[rates.coef.index], rates.tidy(exponentiate=True)[INTERVAL])
    assert list(numbers["(1)"].dropna().index) == ["Intercept", "Sex[T.Male]"]
    assert "1.44 (1.24, 1.67)" in repr(table)


def test_only_coefficients_are_exponentiated(herds):
    numbers, medians = lf.table(herds=herds, exponentiate=True).to_frame()["herds"], herds.tidy()["q50"]
    assert_allclose(numbers["estimate"], [*np.exp(medians.iloc[:-1]), medians["sd(herd: Intercept)"]])


def test_meta_analyses_share_their_rows(trials, trials_by_ml):
    assert list(lf.table(trials, trials_by_ml).to_frame().dropna().index) == ["mean_effect", "sd_effect"]


def test_names_stay_text_in_every_format(odd_names, tmp_path):
    table = lf.table(**{"@model": odd_names})
    table.to_csv(tmp_path / "table.csv")
    sheet = pd.read_csv(tmp_path / "table.csv", index_col="term")
    (name,) = [name for name in odd_names.coef.index if "_a|b" in name]
    assert float(sheet.loc[spreadsheet_text(name), "'@model estimate"]) == odd_names.coef[name]
    assert not any(cell.startswith(("=", "@")) for cell in [*sheet.index, *sheet.columns])
    assert r"| &emsp;\_a\|b" in table.to_markdown()
    assert r"\quad \$\textasciicircum{}55-59\$" in table.to_latex()
    assert "<b>" not in lf.table(**{"<b>": odd_names})._repr_html_()


def test_csv_keeps_negative_numbers_whole(rates):
    sheet = pd.read_csv(io.StringIO(lf.table(m=rates).to_csv()), index_col="term")
    assert sheet.loc["Intercept", "m lower"] == pytest.approx(rates.confint().loc["Intercept", "lower"], rel=1e-14)


def test_a_list_of_models_is_refused_clearly(rates):
    with pytest.raises(lf.OptionError, match="one by one"):
        lf.table([rates, rates])


def test_a_factor_is_in_words_with_its_reference_and_the_users_labels():
    deaths = lf.datasets.load("vadeaths")
    crude = lf.fit("Deaths ~ C(Sex, reference='Male')", deaths, "poisson", exposure="Population")
    full = lf.fit("Deaths ~ Region * Sex", deaths, "poisson", exposure="Population")
    labels = {"Region": "Place", ("Sex", "Male"): "Men"}
    table = lf.table(crude=crude, full=full, exponentiate=True, pvalues=True, labels=labels)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.to_markdown().splitlines()[2:10]]
    levels = ["Sex", "&emsp;Men", "&emsp;Female", "Place", "&emsp;Rural", "&emsp;Urban"]
    assert [row[0] for row in rows] == ["Intercept", *levels, "Place (Urban) × Sex (Men)"]
    assert (rows[2][1], rows[3][3], rows[3][2], rows[5][1]) == (
        "1 (reference)",
        "1 (reference)",
        "< 0.001".replace("<", "\\<"),
        "",
    )
    assert_allclose(table.to_frame()["full", "pvalue"][full.coef.index], full.pvalue)
    with pytest.raises(lf.OptionError, match="Did you mean 'Region'"):
        lf.table(full, labels={"region": "Place"})
