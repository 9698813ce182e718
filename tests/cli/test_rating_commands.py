import inspect
from pathlib import Path

import pandas as pd
import pytest

import linkfit as lf

BALLOTS = "rankings platforms.csv --contest person --player platform"


def records(table):
    return table.reset_index().to_dict("records")


@pytest.mark.parametrize("anchor", ["Ars=1800", "Ars 1800"])
def test_the_scale_and_the_anchor_reach_the_text_and_the_json(shell, anchor):
    line = f"paired football.csv --scale elo --anchor {anchor}"
    assert shell.json(line)["ranking"] == records(lf.paired("football.csv").ranking("elo", anchor=("Ars", 1800)))
    assert "1800.0" in next(row for row in shell.output(line).splitlines() if row.startswith("Ars"))


def test_an_anchor_may_hold_a_comma(shell):
    pd.read_csv("football.csv").replace("Ars", "Arsenal, London").to_csv("named.csv", index=False)
    ranking = shell.json("paired named.csv --anchor 'Arsenal, London=-2'")["ranking"]
    assert {row["player"]: row["ability"] for row in ranking}["Arsenal, London"] == pytest.approx(-2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--anchor Ars", "PLAYER=RATING"),
        ("--anchor Arz=1", "Did you mean 'Ars'"),
        ("--spreads drift", "NAME=SD"),
        ("--spreads drift=0.1", "time"),
    ],
)
def test_a_bad_flag_names_the_way_out_and_writes_nothing(shell, flags, message):
    assert message in shell.error(f"paired football.csv {flags} --save league.lf")
    assert not Path("league.lf").exists()


def test_each_category_has_a_leaderboard(shell):
    found = shell.json("paired football.csv --ties half --by season --scale elo")["leaderboards"]
    alone = lf.paired(pd.read_csv("football.csv").query("season == '2009-10'"), ties="half").ranking("elo")
    ratings = {row["player"]: row["ability"] for row in found if row["category"] == "2009-10"}
    assert ratings == pytest.approx(alone["ability"].to_dict())


def test_dated_games_give_a_history_and_its_plot(shell):
    games = pd.read_csv("football.csv")
    games.assign(date=games["season"].str[:4] + "-12-31").to_csv("dated.csv", index=False)
    found = shell.json("paired dated.csv --time date --spreads ability=0.8 drift=0.3 --plot history=history.png")
    history = lf.paired("dated.csv", time="date", spreads={"ability": 0.8, "drift": 0.3}).history
    assert [row["ability"] for row in found["history"]] == history["ability"].tolist()
    assert found["history"][0]["time"].startswith("2008-12-31")
    assert Path("history.png").read_bytes().startswith(b"\x89PNG")


def test_ballots_are_rated_saved_and_forecast(shell):
    fit = lf.rankings("platforms.csv", "person", "platform")
    assert shell.json(f"{BALLOTS} --save liked.lf")["ranking"] == records(fit.ranking())
    assert "Plackett-Luce" in shell.output(f"{BALLOTS} --scale elo --exponentiate")
    shell.output("predict liked.lf platforms.csv --output chances.csv")
    assert pd.read_csv("chances.csv")["estimate"].tolist() == pytest.approx(fit.predict().tolist())


@pytest.mark.parametrize(("command", "verb"), [("paired", lf.paired), ("rankings", lf.rankings)])
def test_every_option_has_a_flag(shell, capsys, command, verb):
    with pytest.raises(SystemExit):
        shell(f"{command} --help")
    words = capsys.readouterr().out.split()
    assert [name for name in inspect.signature(verb).parameters if f"--{name}" not in words] == ["data", "sampling"]


def test_a_regression_writes_its_plots_too(shell):
    shell.output("fit 'Deaths ~ Age' vadeaths.csv --family poisson --plot coefficients=coefficients.svg")
    assert "Age" in Path("coefficients.svg").read_text()
