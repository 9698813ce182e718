import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from leagues import league, rate
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.cli.priors import read_priors
from linkfit.model.priors import PRIORS

SAMPLE = "sample 'prog ~ center(write)' hsb.csv --family multinomial"
META = "meta betablockers.csv"
ARMS = {"control": ("control_deaths", "control_total"), "treated": ("treated_deaths", "treated_total")}
PAIRED = "paired football.csv --first home --second away"


def test_sample_gives_pythons_draws(shell):
    priors = {"coef": lf.Normal(0, 0.5), ("general", "Intercept"): lf.Normal(-2, 0.1)}
    expected = lf.sample("prog ~ center(write)", "hsb.csv", "multinomial", priors=priors, chains=3, draws=700, seed=4)
    flags = (
        "--prior 'coef=Normal(0, 0.5)' --prior 'general / Intercept=Normal(-2, 0.1)' --chains 3 --draws 700 --seed 4"
    )
    found = pd.DataFrame(shell.json(f"{SAMPLE} {flags}")["coefficients"])
    assert_allclose(found[["estimate", "se", "lower", "upper"]], expected.tidy()[["mean", "sd", "q2.5", "q97.5"]])


@pytest.mark.parametrize(
    ("setting", "name", "kind", "arguments"),
    [
        ("coef = lf.Normal( -1e-1 , scale=2.5 )", "coef", "Normal", (-0.1, 2.5)),
        ("sd(herd: Intercept)=halfnormal(1)", "sd(herd: Intercept)", "HalfNormal", (1,)),
        ('C(x, reference="b")[T.a]=StudentT(3, 0, 2)', 'C(x, reference="b")[T.a]', "StudentTPrior", (3, 0, 2)),
        ("cutpoints=flat", "cutpoints", "Flat", ()),
    ],
)
def test_a_prior_is_read_as_people_write_it(setting, name, kind, arguments):
    assert read_priors([setting]) == {name: PRIORS[kind](*arguments)}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--prior 'Normal(0, 1)'", "takes a name and a distribution"),
        ("--prior 'coef=Normal(0, exit())'", "takes a name and a distribution"),
        ("--prior 'coef=Normal(0, 1 + 1)'", "Normal(loc, scale), with plain numbers"),
        ("--prior 'coef=Normal(0, sd=1)'", "Normal(loc, scale)"),
        ("--prior 'coef=Normal(0, 1, 2)'", "Normal(loc, scale)"),
        ("--prior 'coef=Normal(0, -1)'", "above 0"),
        ("--prior 'coef=Nromal(0, 1)'", "Did you mean 'Normal'?"),
        ("--prior 'cofe=Normal(0, 1)'", "Did you mean 'coef'?"),
        ("--prior 'coef=Flat()' 'coef=Normal()'", "twice"),
        ("--prior 'coef=Flat()' --priors flat", "either"),
    ],
)
def test_a_bad_prior_is_refused(shell, flags, message):
    assert message in shell.error(f"{SAMPLE} {flags}")


@pytest.mark.parametrize("between", [",", " "])
def test_meta_takes_each_arms_two_columns(shell, between):
    flags = " ".join(f"--{arm} {between.join(columns)}" for arm, columns in ARMS.items())
    expected = lf.meta_analysis("betablockers.csv", **ARMS, model="normal", method="reml")
    assert_allclose(shell.estimates(f"{META} {flags} --model normal --method reml"), expected.tidy()["estimate"])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--reference Ars --cluster season", {"reference": "Ars", "cluster": "season"}),
        ("--no-advantage", {"advantage": False}),
        ("--advantage False --hierarchical", {"advantage": False, "hierarchical": True}),
    ],
)
def test_paired_gives_pythons_ranking(shell, flags, options):
    expected = lf.paired("football.csv", first="home", second="away", result="result", **options).ranking()
    found = pd.DataFrame(shell.json(f"{PAIRED} --result result {flags}")["ranking"]).set_index("player")
    assert list(found.index) == list(expected.index)
    assert_allclose(found, expected.astype(float))


def test_paired_takes_counts_and_a_numbered_reference_and_predicts(shell):
    Path("table.csv").write_text("a,b,won,lost,drawn\n1,2,6,2,2\n")
    flags = "--first a --second b --counts won,lost,drawn --no-advantage --reference 2"
    shell.output(f"paired table.csv {flags} --save league.lf")
    shell.output("predict league.lf table.csv --output forecast.csv")
    assert pd.read_csv("forecast.csv").iloc[0].to_dict() == pytest.approx({"win": 0.6, "loss": 0.2, "draw": 0.2})


def test_paired_reads_pgn(shell):
    games = [("Hübner", "Tal", "1-0"), ("Hübner", "Tal", "0-1"), ("Tal", "Hübner", "0-1")]
    text = "".join(f'[White "{a}"]\n[Black "{b}"]\n[Result "{score}"]\n\n1. e4 {score}\n\n' for a, b, score in games)
    Path("games.pgn").write_text(text, encoding="utf-8")
    ranking = shell.json("paired games.pgn --no-advantage")["ranking"]
    assert [row["player"] for row in ranking] == ["Hübner", "Tal"]
    assert "is for tables" in shell.error("paired games.pgn --sheet 1")


def test_a_player_who_never_lost_is_strict_json(shell):
    Path("games.csv").write_text("a,b,winner\nA,B,A\nB,C,B\nB,C,C\n")
    out = shell("paired games.csv --first a --second b --result winner --no-advantage --json").out
    best = json.loads(out, parse_constant=pytest.fail)["ranking"][0]
    assert (best["player"], best["ability"], best["se"]) == ("A", "Infinity", None)


def test_paired_reads_pgn_in_another_encoding(shell):
    games = [("José", "Ann", "1-0"), ("Ann", "José", "1-0"), ("José", "Ann", "0-1")]
    text = "".join(f'[White "{w}"]\n[Black "{b}"]\n[Result "{r}"]\n\n1. e4 {r}\n\n' for w, b, r in games)
    Path("games.pgn").write_text(text, encoding="latin-1")
    ranking = shell.json("paired games.pgn --no-advantage --encoding latin-1")["ranking"]
    assert [row["player"] for row in ranking] == ["Ann", "José"]


def test_a_hierarchical_posterior_exponentiates_its_coefficients(shell):
    line = f"{PAIRED} --result result --hierarchical --method bayes --seed 1 --exponentiate"
    rows = [row.split() for row in shell.output(line).partition("Exponentiated:\n")[2].splitlines()[1:]]
    assert [row[0] for row in rows] == ["advantage", "draw"]
    assert float(rows[0][1]) == pytest.approx(1.95, abs=0.06)
    assert min(shell.estimates(line)) > 0


def test_a_league_too_large_for_errors_has_null_ones_in_json(shell, monkeypatch):
    league(players=2_500, games=100_000).to_csv("games.csv", index=False)
    expected = np.exp(rate("games.csv").coef)
    monkeypatch.setattr("linkfit.limits.DENSE_COEFFICIENTS", 1_000)
    line = "paired games.csv --first home --second away --result result --exponentiate"
    assert_allclose(shell.estimates(line), expected, rtol=1e-5)
    assert set(shell.estimates(line, "se")) == {None}
    assert "Exponentiated" in shell.output(line)


def test_a_league_without_draws_predicts_them_as_impossible(shell):
    pd.read_csv("football.csv").query("result != 'draw' and result != 0.5").to_csv("decided.csv", index=False)
    shell.output("paired decided.csv --first home --second away --result result --save model.lf")
    header, first, *_ = shell.output("predict model.lf decided.csv").splitlines()
    assert (header, first.split(",")[2]) == ("win,loss,draw", "0")
    (block,) = lf.load("model.lf").predict_blocks("decided.csv", interval="confidence")
    assert (block["upper", "draw"] == 0).all()
