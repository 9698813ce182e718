"""Abilities that follow random walks, against dense algebra and the truth of simulated leagues."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import linkfit as lf

SPREADS = {"ability": 0.8, "drift": 0.3}


def league(count=400, players=8, times=(0, 1, 2, 4.5, 5, 9), drift=0.3, draw=-np.inf, seed=0):
    rng, times = np.random.default_rng(seed), np.array(times)
    steps = rng.normal(0, drift * np.sqrt(np.diff(times, prepend=times[0])), (players, len(times)))
    ability = rng.normal(0, 0.8, (players, 1)) + steps.cumsum(axis=1)
    first, at = rng.integers(players, size=count), rng.integers(len(times), size=count)
    second = (first + rng.integers(1, players, size=count)) % players
    half = (ability[first, at] - ability[second, at] + 0.3) / 2
    result = rng.gumbel([-half, np.full(count, draw), half]).argmax(axis=0) / 2
    names = np.array([f"p{i:03}" for i in range(players)])
    return pd.DataFrame({"first": names[first], "second": names[second], "result": result, "time": times[at]})


def game(first, second, time):
    return pd.DataFrame({"first": first, "second": second, "time": np.atleast_1d(time)})


def lead_variance(result, games):
    table = result.predict(games, type="link", interval="confidence")
    return ((table["upper"] - table["lower"]).to_numpy() / (2 * 1.959964)) ** 2


@pytest.fixture
def approximately(monkeypatch):
    """A function after which a small league is treated as a large one is."""
    return lambda: monkeypatch.setattr("linkfit.linalg.chains._EXACT_WORK", 0)


@pytest.fixture(scope="module")
def held():
    return lf.paired(league(), time="time", spreads=SPREADS, advantage=False)


def test_given_spreads_match_dense_algebra(held):
    data, history = league(), held.history
    player, time, ability = (history[name].to_numpy() for name in ("player", "time", "ability"))
    since_first = time - history.groupby("player")["time"].transform("min").to_numpy()
    prior = (player[:, None] == player) * (0.8**2 + 0.3**2 * np.minimum.outer(since_first, since_first))
    is_then = data[["time"]].to_numpy() == time
    first, second = ((data[[side]].to_numpy() == player) & is_then for side in ("first", "second"))
    design = 1.0 * first - second
    chances = 1 / (1 + np.exp(-design @ ability))
    information = design.T @ (design * (chances * (1 - chances))[:, None])
    assert prior @ design.T @ (data["result"] - chances) == pytest.approx(ability, abs=1e-6)
    assert np.sqrt(np.linalg.inv(information + np.linalg.inv(prior)).diagonal()) == pytest.approx(history["se"], 1e-5)
    conditional = np.log(np.where(data["result"], chances, 1 - chances)).sum()
    logdet = np.linalg.slogdet(np.eye(len(prior)) + prior @ information)[1]
    assert held.loglik == pytest.approx(conditional - (ability @ np.linalg.solve(prior, ability) + logdet) / 2)
    latest = history.groupby("player")["ability"].last()
    assert held.abilities.to_numpy() == pytest.approx((latest - latest.mean()).to_numpy())
    assert "sd(drift) is held at 0.3" in str(held.summary())


def test_the_drift_is_recovered_and_is_the_maximum():
    data = league(6_000, 40, range(12), drift=0.25, draw=-0.5)
    fit = lf.paired(data, time="time")
    table = fit.varcomp_intervals(method="wald")
    assert (abs(table["estimate"] - [0.8, 0.25]) < 2.5 * table["se"]).all()
    assert table.loc["sd(drift)", "se"] < 0.03
    drift = fit.varcomp["sd(drift)"]
    below, at, above = (lf.paired(data, time="time", spreads={"drift": drift * k}).loglik for k in (0.98, 1, 1.02))
    assert max(below, above) < at == pytest.approx(fit.loglik)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("spreads", [None, {"drift": 0}])
def test_no_drift_gives_constant_abilities(spreads, is_large, approximately):
    data = league(200, times=[0], draw=0)
    data = pd.concat([data.assign(time=time) for time in range(3)], ignore_index=True)
    constant = lf.paired(data, hierarchical=True)
    if is_large:
        approximately()
    with nullcontext() if spreads else pytest.warns(lf.BoundaryWarning, match=r"sd\(drift\) is 0"):
        fit = lf.paired(data, time="time", spreads=spreads)
    assert fit.varcomp["sd(drift)"] == 0
    assert fit.loglik == pytest.approx(constant.loglik, abs=0.5 if is_large else 1e-4)
    assert fit.abilities.to_numpy() == pytest.approx(constant.abilities.to_numpy(), abs=1e-2 if is_large else 1e-4)
    assert "sd(drift)" in str(fit.summary())


@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_leagues_with_no_drift_end_at_or_near_zero():
    """Rounding error in the slope there must not pass for a flat likelihood."""
    fits = [lf.paired(league(1_200, 48, range(8), 0, -0.5, seed), time="time") for seed in range(12)]
    drifts = np.array([fit.varcomp["sd(drift)"] for fit in fits])
    assert 4 <= np.count_nonzero(drifts == 0) < 12
    assert drifts.max() < 0.25


def test_the_unit_of_time_only_scales_the_drift():
    data = league(800)
    years, seconds = (lf.paired(data.assign(time=1e9 * (k > 1) + data["time"] * k), time="time") for k in (1, 3e7))
    assert seconds.loglik == pytest.approx(years.loglik)
    assert seconds.varcomp["sd(drift)"] * np.sqrt(3e7) == pytest.approx(years.varcomp["sd(drift)"], 1e-3)


def test_doubt_grows_with_the_time_since_the_last_game(held):
    games = game("p000", "p001", [9, 10, 13, 109])
    variances = lead_variance(held, games)
    assert variances - variances[0] == pytest.approx(2 * 0.3**2 * (games["time"].to_numpy() - 9), abs=1e-4)
    assert held.predict(games, type="link").to_numpy() == pytest.approx(-np.diff(held.abilities)[0])
    pd.testing.assert_frame_equal(held.predict(games.drop(columns="time").head(1)), held.predict(games.head(1)))


def test_between_two_dates_the_lead_is_interpolated(held):
    leads = held.predict(game("p000", "p001", [5, 6, 9]), type="link").to_numpy().ravel()
    assert leads[1] == pytest.approx(0.75 * leads[0] + 0.25 * leads[2])


def test_a_newcomer_has_the_distribution_of_first_abilities(held):
    games, last = game(["new", "p000"], "newer", [20, 9]), held.history.set_index(["player", "time"]).loc["p000", 9]
    assert held.predict(games, type="link").to_numpy().ravel() == pytest.approx([0, last["ability"]])
    assert lead_variance(held, games) == pytest.approx([2 * 0.8**2, 0.8**2 + last["se"] ** 2], 1e-4)


def test_the_dates_of_a_pgn_file_count_in_years(tmp_path):
    data, written = league(150, times=range(3)), np.array(["2019.03.10", "2020.07.??", "2023.??.??"])
    dates = pd.to_datetime(["2019-03-10", "2020-07-01", "2023-01-01"])
    tags = data.assign(result=np.where(data["result"], "1-0", "0-1"), time=written[data["time"]])
    tags.loc[len(tags)] = ["p000", "p001", "1-0", "????.??.??"]
    text = '[White "{0}"]\n[Black "{1}"]\n[Result "{2}"]\n[Date "{3}"]\n\n1. e4 {2}\n\n'
    (path := tmp_path / "games.pgn").write_text("".join(text.format(*row) for row in tags.to_numpy()))
    found = lf.paired(path, time="Date", spreads=SPREADS)
    years = ((dates - dates[0]).days / 365.25)[data["time"]]
    assert found.loglik == pytest.approx(lf.paired(data.assign(time=years), time="time", spreads=SPREADS).loglik)
    assert sorted(set(found.history["time"])) == list(dates)
    assert found.nobs == 150
    with pytest.raises(lf.DataError, match="holds numbers, but the games that were fitted had dates"):
        found.predict(pd.DataFrame({"White": ["p000"], "Black": ["p001"], "Date": [2024]}))


@pytest.fixture(scope="module")
def posterior():
    return lf.paired(league(), time="time", spreads=SPREADS, advantage=False, method="bayes", chains=2, seed=1)


def test_the_posterior_is_near_the_mode(held, posterior):
    found, wanted = posterior.history, held.history
    assert (abs(found["ability"] - wanted["ability"]) < 0.3 * wanted["se"]).all()
    assert found["se"].to_numpy() == pytest.approx(wanted["se"].to_numpy(), 0.12)
    games = game(["p000", "p000", "new"], "p001", [9, 29, 9])
    assert lead_variance(posterior, games) == pytest.approx(lead_variance(held, games), 0.2)


@pytest.mark.filterwarnings("ignore::linkfit.ConvergenceWarning")  # a short run is enough for a mean
def test_the_posterior_finds_the_drift():
    data = league(2_000, 12, draw=-0.5)
    fit = lf.paired(data, time="time")
    posterior = lf.paired(data, time="time", method="bayes", chains=2, draws=350, seed=1)
    draws, wanted = posterior.draws["sd(drift)"], fit.varcomp_intervals(method="wald").loc["sd(drift)"]
    assert draws.mean() == pytest.approx(wanted["estimate"], abs=0.5 * wanted["se"])
    assert draws.std() == pytest.approx(wanted["se"], 0.2)


@pytest.mark.parametrize("covariates", [None, "(1 | judge)"])
def test_a_large_leagues_approximation_is_close_and_is_declared(covariates, approximately):
    data = league(3_000, 80, range(8), draw=-0.5).assign(judge=np.arange(3_000) % 9)
    data.loc[(data["judge"] == 0) & (data.index < 1_500), "result"] = 1
    exact = lf.paired(data, time="time", covariates=covariates)
    approximately()
    fit = lf.paired(data, time="time", covariates=covariates)
    assert fit.varcomp.to_numpy() == pytest.approx(exact.varcomp.to_numpy(), 0.01)
    assert fit.loglik == pytest.approx(exact.loglik, abs=0.75)
    assert (abs(fit.coef - exact.coef) < 0.02 * exact.se).all()
    assert fit.se.to_numpy() == pytest.approx(exact.se.to_numpy(), 0.02)
    assert fit.history["se"].to_numpy() == pytest.approx(exact.history["se"].to_numpy(), 0.03)
    games = data.head(100).assign(time=np.linspace(-1, 10, 100))
    assert lead_variance(fit, games) == pytest.approx(lead_variance(exact, games), 0.05)
    ranks = (fit.ranking() - exact.ranking())[["rank_lower", "rank_upper"]]
    assert ranks.abs().mean().max() < 1.5
    assert "approximate" in str(fit.summary())
    assert "approximate" not in str(exact.summary())


@pytest.mark.parametrize("data", [False, True])
@pytest.mark.parametrize("kind", ["exact", "approximate", "posterior"])
def test_a_loaded_result_gives_the_same_numbers(kind, data, posterior, approximately, tmp_path):
    if kind == "approximate":
        approximately()
    result = posterior if kind == "posterior" else lf.paired(league(draw=0), time="time", reference="p002")
    loaded = lf.load(result.save(tmp_path / "league.lf", data=data))
    assert str(loaded.summary()) == str(result.summary())
    pd.testing.assert_frame_equal(loaded.history, result.history)
    games = game(["p000", "p003", "new"], "p001", [3, 12, 9])
    pd.testing.assert_frame_equal(*(each.predict(games, interval="confidence") for each in (loaded, result)), atol=1e-4)
    if data:
        pd.testing.assert_frame_equal(loaded.crosstable(), result.crosstable())


def test_the_plot_and_report_show_the_histories(held, tmp_path):
    lines = held.plot("history", players=["p001"]).axes[0].lines
    assert lines[0].get_ydata() == pytest.approx(held.history.query("player == 'p001'")["ability"].to_numpy())
    assert "sd(drift)" in held.report(tmp_path / "league.html").read_text()
