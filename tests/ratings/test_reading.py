"""Games as users have them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from leagues import league, rate, with_games
from numpy.testing import assert_allclose

import linkfit as lf

GAMES = league()
WANTED = rate(GAMES).coef.to_numpy()


def spelled(win, draw, loss):
    return GAMES.assign(result=GAMES["result"].map({1: win, 0.5: draw, 0: loss}))


def with_winners(games, draw="draw"):
    winners = games["home"].where(games["result"] == 1, games["away"])
    return games.assign(result=winners.astype(object).mask(games["result"] == 0.5, draw))


def renamed(names):
    players = dict(zip(sorted(set(GAMES["home"])), names, strict=True))
    return GAMES.assign(home=GAMES["home"].map(players), away=GAMES["away"].map(players))


@pytest.mark.parametrize(
    "games",
    [
        spelled("1-0", "1/2-1/2", "0-1"),
        spelled("1 – 0", "½–½", "0 – 1"),
        spelled("Win", " draw", "LOSS"),
        spelled("1", "0.5", "0"),
        spelled("W", "D", "L").astype({"result": "category", "home": "category"}),
        with_winners(GAMES),
        with_winners(GAMES, "tie"),
        renamed(range(8)),
        with_winners(renamed(range(8))),
        renamed(range(8)).astype({"home": float}),
        renamed(range(8)).astype({"home": str}),
        renamed([2**60 + i for i in range(8)]),
        renamed(["0", "1", "draw", "loss", "tie", "w", "win", "x"]),
        with_winners(renamed(["0", "1", "d", "draw", "loss", "w", "win", "x"]), "1/2-1/2"),
        pl.from_pandas(GAMES),
    ],
)
def test_every_spelling_gives_the_same_fit(games):
    assert_allclose(rate(games).coef, WANTED, atol=1e-8)


def test_results_that_could_be_scores_or_names_are_refused():
    with pytest.raises(lf.DataError, match="score or the winner's name"):
        rate({"home": [0, 1, 0], "away": [1, 0, 1], "result": [1, 1, 0]})
    with pytest.raises(lf.DataError, match="also a player's name"):
        rate(with_winners(renamed(["draw", *"bcdefgh"])))


@pytest.mark.parametrize(
    ("games", "message"),
    [
        (with_games(GAMES, ("p00001", "p00001", 1)), "'p00001' is both 'home' and 'away' in row 400"),
        (with_games(GAMES, ("p00001", "p00002", 2)), "'result' holds 2 in row 400"),
        (with_games(with_winners(GAMES), ("p00001", "p00002", "p00003")), "'result' holds 'p00003' in row 400"),
        (with_games(GAMES, ("P00001 ", "p00002", 1)), r"'P00001 ' \(row 400\).*case or spacing"),
        (GAMES.assign(result=np.nan), "No rows"),
        (GAMES.iloc[:0], "No rows"),
    ],
)
def test_bad_games_are_refused_with_their_row(games, message):
    with pytest.raises(lf.DataError, match=message):
        rate(games)


@pytest.mark.parametrize("games", [GAMES, with_winners(GAMES)])
def test_games_with_missing_values_are_left_out_and_counted(games):
    result = games["result"].iloc[0]
    fit = rate(with_games(games, (None, "p00001", result), ("new", "p00001", None), (" ", None, result)))
    assert_allclose(fit.coef, WANTED, atol=1e-8)
    assert (fit.n_dropped, fit.nobs) == (3, 400)
    assert fit.predict().isna().all(axis=1).tolist() == [False] * 400 + [True] * 3


@pytest.mark.parametrize("names", [("advantage", "draw", "ability"), ("win", "odd `name`", "advantage"), (0, 1, 2)])
def test_columns_may_have_any_names(names):
    games = GAMES[["home", "away", "result"]].set_axis(names, axis=1)
    fit = lf.paired(games, *names)
    assert_allclose(fit.coef, WANTED, atol=1e-8)
    assert_allclose(fit.predict(games), rate(GAMES).predict())


def test_a_column_called_advantage_serves_only_where_it_is_named():
    games = GAMES.assign(advantage=GAMES["times"])
    assert_allclose(rate(games).coef, WANTED, atol=1e-8)
    assert_allclose(rate(games, weights="advantage").coef, rate(games, weights="times").coef)
    assert_allclose(rate(games, advantage="advantage").coef, rate(games, advantage="times").coef)
    with pytest.raises(lf.FormulaError, match="Rename"):
        rate(games, covariates="advantage")


def test_a_dot_among_the_covariates_is_the_unused_columns():
    games = GAMES[["home", "away", "result", "x"]].assign(ground=GAMES["week"] % 2)
    assert list(rate(games, covariates=".", advantage="ground").coef.index[8:]) == ["advantage", "x", "draw"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"counts": ("times", "result")}, lf.OptionError, "either result="),
        ({"result": None, "counts": "times"}, lf.OptionError, "two or three"),
        ({"first": "hom"}, lf.FormulaError, "Did you mean 'home'"),
        ({"second": "home"}, lf.OptionError, "different columns"),
        ({"reference": "p0001"}, lf.DataError, "Did you mean 'p00001'"),
        ({"advantage": "weather"}, lf.DataError, "'weather' must hold numbers"),
        ({"covariates": "result"}, lf.FormulaError, "is the outcome"),
        ({"seed": 1}, lf.OptionError, "seed="),
        ({"method": "bayes", "prior": "flat"}, lf.OptionError, "priors"),
        ({"hierarchical": True, "cluster": "week"}, lf.OptionError, "hierarchical"),
    ],
)
def test_bad_options_name_the_way_out(options, error, message):
    with pytest.raises(error, match=message):
        lf.paired(GAMES, **{"first": "home", "second": "away", "result": "result"} | options)


def test_a_file_gives_the_same_fit_and_errors_name_its_line(tmp_path):
    spelled("1-0", "1/2-1/2", "0-1").to_csv(path := tmp_path / "games.csv", index=False)
    assert_allclose(rate(path).coef, WANTED, atol=1e-8)
    with_games(GAMES, ("a", "a", 1)).to_csv(path, index=False)
    with pytest.raises(lf.DataError, match=r"line 402 of .*games\.csv"):
        rate(path)


def pgn(games):
    tags = (
        '[Event "Open"]\n[White "{0}"]\n[Black "{1}"]\n[Result "{2}"]\n[WhiteElo "{3}"]\n\n1. e4 {{ best }} e5 {2}\n\n'
    )
    return "".join(tags.format(*game, 2000 + i % 7) for i, game in enumerate(games[["home", "away", "result"]].values))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("latin-1", "\r")])
def test_a_pgn_file_needs_no_column_names_and_its_unfinished_games_are_counted(tmp_path, encoding, newline):
    pytest.importorskip("chess")
    games = with_games(spelled("1-0", "1/2-1/2", "0-1"), ("Réti", "p00001", "*"), ("?", "p00001", "1-0"))
    (path := tmp_path / "open.PGN").write_text(pgn(games), encoding, newline=newline)
    options = {"encoding": encoding} if encoding == "latin-1" else {}
    fit = lf.paired(path, **options)
    assert_allclose(fit.coef, WANTED, atol=1e-8)
    assert fit.n_dropped == 2
    assert "1 unfinished game was left out" in fit.summary()
    assert "1 row was left out for missing values: 1 in 'White'." in fit.summary()
    assert "WhiteElo" in lf.paired(path, covariates="WhiteElo", **options).coef
    assert_allclose(fit.predict(pd.DataFrame({"White": GAMES["home"], "Black": GAMES["away"]})), rate(GAMES).predict())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pgn(with_games(GAMES[:0], ("a", "b", "1-0"), ("a", "b", "2-0"))).encode(), r"'2-0' in game 2 of open\.pgn"),
        ('[White "Réti"]\n'.encode("latin-1"), "encoding="),
        (b"white,black\na,b\n", "no games"),
    ],
)
def test_a_bad_pgn_file_is_refused_with_the_cause(tmp_path, content, message):
    pytest.importorskip("chess")
    (path := tmp_path / "open.pgn").write_bytes(content)
    with pytest.raises(lf.DataError, match=message):
        lf.paired(path)
