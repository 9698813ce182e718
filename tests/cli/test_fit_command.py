import io
import json
from dataclasses import fields
from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.cli import main
from linkfit.families import FAMILIES

RATES = "fit 'Deaths ~ Age + Sex' vadeaths.csv --family poisson --exposure Population"
ORDINAL = "fit 'apply ~ pared + poly(gpa, 2)' gradschool.csv --family ordinal"
ORDER = ["unlikely", "somewhat likely", "very likely"]


def rates():
    return lf.fit("Deaths ~ Age + Sex", "vadeaths.csv", "poisson", exposure="Population")


@pytest.fixture
def counts():
    rng = np.random.default_rng(1)
    x, g = rng.normal(size=400), np.arange(400) % 20
    y = rng.poisson(np.exp(1 + x / 2 + np.sin(g) / 2) * rng.gamma(3, 1 / 3, 400)) * (rng.random(400) > 0.3)
    pd.DataFrame({"y": y, "x": x, "g": g, "w": 1 + g % 3, "k": np.minimum(y // 2, 2)}).to_csv("counts.csv", index=False)


def test_the_summary_is_pythons(shell):
    assert shell.output(RATES) == f"{rates().summary()}\n"


@pytest.mark.parametrize(
    ("formula", "flags", "options"),
    [
        ("y ~ x", "", {}),
        ("y ~ x", "--weights w --cov HC3", {"weights": "w", "cov": "HC3"}),
        ("y ~ x", "--frequencies w --cluster g --threads 1", {"frequencies": "w", "cluster": "g"}),
        ("y ~ x", "--family poisson --stream", {"family": "poisson"}),
        ("y ~ x", "--family poisson --no-stream --method firth", {"family": "poisson", "method": "firth"}),
        ("y ~ x + (1 | g)", "--family poisson --quadrature 1", {"family": "poisson", "quadrature": 1}),
        ("y ~ x", "--family negbin --theta 2", {"family": lf.NegBin(2)}),
        ("y ~ x", "--family tweedie --power 1.2", {"family": lf.Tweedie(1.2)}),
        ("y ~ x", "--family student-t --df 5", {"family": lf.StudentT(5)}),
        ("y > 0 ~ x", "--family binomial --link robit --df 7", {"family": "binomial", "link": lf.Robit(7)}),
        ("y ~ x", "--family zero_inflated", {"family": lf.ZeroInflated("poisson")}),
        ("y ~ x", "--family zero_inflated_negbin --zero x", {"family": lf.ZeroInflated("negbin", zero="x")}),
        ("y ~ x", "--family hurdle_negbin --theta 2", {"family": lf.Hurdle(lf.NegBin(2))}),
        ("k ~ x", "--family ordinal --order 2,1,0", {"family": lf.Ordinal([2, 1, 0])}),
        ("k ~ x", "--family ordinal --nonparallel", {"family": lf.Ordinal(nonparallel=True)}),
        ("k ~ x", "--family multinomial --reference 2", {"family": lf.Multinomial(2)}),
    ],
)
def test_flags_give_the_fit_that_their_options_do(shell, counts, formula, flags, options):
    expected = lf.fit(formula, "counts.csv", **options).tidy()
    found = pd.DataFrame(shell.json(f"fit '{formula}' counts.csv {flags}")["coefficients"])
    assert_allclose(found[expected.columns].astype(float), expected, rtol=1e-6)  # an infinite df is the text "inf"


@pytest.mark.parametrize(
    ("command", "verb"), [("fit", "fit"), ("sample", "sample"), ("meta", "meta_analysis"), ("paired", "paired")]
)
def test_every_option_has_a_flag(capsys, command, verb):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    options = {name for name, each in signature(getattr(lf, verb)).parameters.items() if each.kind != each.VAR_KEYWORD}
    if "family" in options:
        options |= {field.name for kind in FAMILIES.values() for field in fields(kind)} - {"form"}
    words = capsys.readouterr().out.replace(",", " ").split()
    assert [name for name in options - {"formula", "data"} if f"--{name.replace('_', '-')}" not in words] == []


@pytest.mark.parametrize(
    "flags",
    [
        '--order unlikely,"somewhat likely","very likely"',
        '--order "unlikely, somewhat likely, very likely"',
        '--order unlikely "somewhat likely" "very likely"',
        '--order unlikely, "somewhat likely", "very likely"',
        '--order unlikely --order "somewhat likely" --order="very likely"',
    ],
)
def test_a_list_may_be_typed_in_any_usual_way(shell, flags):
    terms = shell.estimates(f"{ORDINAL} {flags}", "term")
    assert terms[:2] == ["unlikely|somewhat likely", "somewhat likely|very likely"]


def test_labels_given_as_several_words_keep_their_commas(shell):
    Path("pay.csv").write_text('pay\n"under 1,000"\nmore\nmore\n')
    line = "fit 'pay ~ 1' pay.csv --family ordinal --order 'under 1,000' more"
    assert shell.estimates(line, "term") == ["under 1,000|more"]


def test_a_terms_own_comma_does_not_split_it(shell):
    expected = lf.fit("apply ~ pared + poly(gpa, 2)", "gradschool.csv", lf.Ordinal(ORDER, ["poly(gpa, 2)"]))
    line = f"{ORDINAL} --order '{','.join(ORDER)}' --nonparallel 'poly(gpa, 2)'"
    assert_allclose(shell.estimates(line), expected.coef)


def test_reading_flags_reach_the_reader(shell):
    Path("odd.csv").write_bytes("größe:y\n1,000:1\n2,000:3\n3,000:5\n4,000:8\n-99:0\n-98:0\n".encode("cp1252"))
    fit = shell.json("fit 'y ~ größe' odd.csv --encoding cp1252 --delimiter : --decimal , --na -99 --na=-98,-97")
    assert (fit["nobs"], fit["n_dropped"]) == (4, 2)
    assert fit["coefficients"][1]["estimate"] == pytest.approx(2.3)


def test_na_alone_keeps_a_level_named_na(shell):
    Path("lands.csv").write_text("y,land\n1,NA\n2,NA\n4,ZA\n6,ZA\n3,BW\n1,BW\n")
    assert "--na NA" in shell.error("fit 'y ~ land' lands.csv")
    assert [shell.json(f"fit 'y ~ land' lands.csv {flag}")["nobs"] for flag in ("--na NA", "--na")] == [4, 6]


def test_a_sheet_is_chosen_by_name_or_position(shell):
    with pd.ExcelWriter("book.xlsx") as book:
        for name, rows in (("2019", 10), ("2020", 20)):
            lf.datasets.load("vadeaths").head(rows).to_excel(book, sheet_name=name, index=False)
    assert [shell.json(f"fit 'Rate ~ 1' book.xlsx --sheet {sheet}")["nobs"] for sheet in (0, 1, 2020)] == [10, 20, 20]


def test_standard_input_and_parquet_give_the_csvs_fit(shell, monkeypatch):
    lf.datasets.load("vadeaths").to_parquet("vadeaths.parquet")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("vadeaths.csv").read_bytes())))
    for name in ("-", "vadeaths.parquet"):
        assert_allclose(shell.estimates(RATES.replace("vadeaths.csv", name)), rates().coef)


def test_exponentiate_gives_ratios(shell):
    ratios = np.exp(rates().coef)
    assert_allclose(shell.estimates(f"{RATES} --exponentiate"), ratios)
    assert f"{ratios['Sex[T.Male]']:.3f}" in shell.output(f"{RATES} --exponentiate").partition("Exponentiated")[2]


def test_json_is_strict_and_alone_when_estimates_are_not_finite(shell):
    Path("split.csv").write_text("y,x,z,twin\n0,0,0,0\n1,0,0,0\n1,1,0,1\n1,1,0,1\n0,0,1,0\n")
    status, out, err = shell("fit 'y ~ x + z + twin' split.csv --family binomial --json")
    fit = json.loads(out, parse_constant=pytest.fail)
    assert [row["estimate"] for row in fit["coefficients"][1:]] == ["Infinity", "-Infinity", None]
    assert (status, fit["separated"], fit["aliased"]) == (0, ["x", "z"], ["twin"])
    assert err.startswith("linkfit: warning: ")
    assert err.count("\n") == 1


def test_a_saved_model_holds_rows_only_if_asked(shell):
    shell.output(f"{RATES} --save plain.lf --report page.html")
    shell.output(f"{RATES} --save full.lf --save-data")
    assert "Sex" in Path("page.html").read_text(encoding="utf-8")
    assert_allclose(lf.load("full.lf").residuals(), rates().residuals(), atol=1e-8)
    with pytest.raises(lf.FitError, match="saved without"):
        lf.load("plain.lf").residuals()
