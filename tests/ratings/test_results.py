"""Rankings, forecasts, crosstables and summaries, of fits and posteriors alike."""

import numpy as np
import pandas as pd
import pytest
import scipy
from leagues import league, log_chances, rate, with_games
from numpy.testing import assert_allclose

import linkfit as lf

GAMES = league()
BAYES = {"method": "bayes", "seed": 1}
KINDS = {
    "fit": {},
    "hierarchical fit": {"hierarchical": True, "reference": "p00002"},
    "posterior": BAYES | {"reference": "p00002"},
    "hierarchical posterior": BAYES | {"hierarchical": True},
}


@pytest.fixture(scope="module", params=KINDS.values(), ids=KINDS)
def rated(request):
    return rate(GAMES, **request.param)


def test_the_ranking_is_best_first_with_intervals_around_it(rated):
    ranking = rated.ranking()
    assert ranking["rank"].tolist() == list(range(1, 9))
    assert ranking["ability"].is_monotonic_decreasing
    assert ranking["ability"].between(ranking["lower"], ranking["upper"]).all()
    assert ranking["rank"].between(ranking["rank_lower"], ranking["rank_upper"]).all()
    assert (ranking["rank_upper"] > ranking["rank_lower"]).any()


def test_a_small_lead_in_elo_points_predicts_the_score_as_in_chess(rated):
    logit, elo = rated.ranking(), rated.ranking("elo")
    points = (elo["ability"].max() - 1500) / logit["ability"].max()
    assert_allclose(elo["lower"], 1500 + points * logit["lower"])
    lead = 1e-3
    win, loss, draw = np.exp([lead / 2, -lead / 2, rated.coef["draw"]])
    assert_allclose(1 / (1 + 10 ** (-points * lead / 400)) - 0.5, (win + draw / 2) / (win + loss + draw) - 0.5, 1e-6)


def test_an_unknown_player_is_a_newcomer_only_among_pooled_abilities(rated):
    games = {"home": ["p00001", "p0002"], "away": ["p00003"] * 2}
    if rated.setup.hierarchical:
        lead = rated.predict(games, type="link").iloc[1]
        assert lead == pytest.approx(rated.coef["advantage"] - rated.abilities["p00003"], abs=0.1)
    else:
        with pytest.raises(lf.DataError, match=r"'home' holds 'p0002' in row 1.*Did you mean"):
            rated.predict(games)


def test_rank_intervals_do_not_depend_on_the_reference_and_close_with_many_games():
    ends = ["rank_lower", "rank_upper"]
    assert (rate(GAMES).ranking()[ends] - rate(GAMES, reference="p00002").ranking()[ends]).abs().max(axis=None) <= 1
    sure = rate(GAMES.assign(times=10**6), frequencies="times").ranking()
    assert sure["rank_lower"].tolist() == sure["rank_upper"].tolist() == list(range(1, 9))


def test_predictions_follow_the_model(rated):
    chances = rated.predict(GAMES[["home", "away"]])
    assert list(chances) == ["win", "loss", "draw"]
    wanted = np.exp(log_chances(GAMES.assign(result=0.5), rated.abilities, *rated.coef[["advantage", "draw"]]))
    assert_allclose(chances["draw"], wanted, atol=1e-9 if isinstance(rated, lf.Fit) else 0.01)
    limits = rated.predict(GAMES[:5], interval="confidence")
    assert (limits["lower"] < limits["upper"]).all(axis=None)
    score = log_chances(GAMES, rated.abilities, *rated.coef[["advantage", "draw"]]).mean()
    assert rated.log_score(GAMES) == pytest.approx(score, abs=0.005)


def test_without_draws_their_chance_is_zero():
    fit = rate(league(draws=False))
    assert "draw" not in fit.coef
    assert (fit.predict()["draw"] == 0).all()
    assert fit.predict(interval="confidence").shape == (400, 9)


@pytest.mark.parametrize(
    ("games", "message"),
    [
        ({"home": ["p00001"], "away": ["p00001"]}, "both 'home' and 'away' in row 0"),
        ({"home": ["p00001"]}, "no column 'away'"),
    ],
)
def test_a_game_that_cannot_be_forecast_is_refused(rated, games, message):
    with pytest.raises(lf.DataError, match=message):
        rated.predict(games)


def test_new_games_need_the_advantage_column_by_its_own_name():
    with pytest.raises(lf.DataError, match="no column 'times'"):
        rate(GAMES, advantage="times").predict(GAMES[["home", "away"]])


def test_the_crosstable_counts_each_game_from_both_sides(rated):
    table = rated.crosstable()
    wins = GAMES.query("home == 'p00001' and away == 'p00004' and result == 1")
    away_wins = GAMES.query("home == 'p00004' and away == 'p00001' and result == 0")
    assert (
        table.loc[("p00001", "p00004"), "win"] == table.loc[("p00004", "p00001"), "loss"] == len(wins) + len(away_wins)
    )
    assert rated.crosstable(ordered=True).loc[("p00001", "p00004"), "win"] == len(wins)
    assert table["games"].sum() == 2 * len(GAMES)
    assert_allclose(table.filter(like="expected").sum(axis=1), table["games"])


def test_at_the_maximum_each_player_has_the_expected_score():
    games = pd.concat([GAMES.assign(result=np.nan)[:3], GAMES])
    totals = rate(games, frequencies="times").crosstable().groupby("player").sum()
    assert_allclose(totals["win"] + totals["draw"] / 2, totals["expected_win"] + totals["expected_draw"] / 2)


def test_the_summary_leads_with_the_ranking_in_the_users_names(rated):
    summary = rated.summary()
    assert summary.index("Ranking") < summary.index(rated.abilities.idxmax()) < summary.index("advantage")
    assert "result of home against away" in summary
    assert "ability(" not in summary


def test_a_posterior_names_every_ability_and_agrees_with_itself():
    posterior = rate(GAMES, **KINDS["posterior"])
    assert_allclose([posterior.draws[f"ability[{name}]"].mean() for name in posterior.players], posterior.abilities)
    assert not posterior.draws["ability[p00002]"].any()
    assert posterior.converged and not posterior.aliased


def test_the_default_prior_does_not_depend_on_the_reference():
    games = with_games(GAMES[:12], ("ace", GAMES["home"][0], 1))
    one, other = (rate(games, reference=name, draws=4000, **BAYES).abilities for name in ("ace", GAMES["away"][0]))
    assert_allclose(one - one.mean(), other - other.mean(), atol=0.1)


@pytest.mark.parametrize(("reference", "variance"), [(None, 2), ("b", 1)])
def test_a_stated_prior_is_on_the_abilities_as_reported(reference, variance):
    games = {"home": ["a"] * 5, "away": ["b"] * 5, "result": [1, 1, 1, 1, 0]}
    priors = {"ability": lf.Normal(0, 1)}
    posterior = rate(games, advantage=False, reference=reference, priors=priors, draws=5000, **BAYES)
    gap = np.linspace(-8, 8, 801)
    density = scipy.special.expit(gap) ** 4 * scipy.special.expit(-gap) * np.exp(-(gap**2) / (2 * variance))
    assert posterior.abilities["a"] - posterior.abilities["b"] == pytest.approx(
        np.average(gap, weights=density), abs=0.04
    )


@pytest.mark.parametrize("options", [{"frequencies": "times"}, {"weights": "times"}, {"advantage": "times"}], ids=str)
def test_a_posterior_counts_games_as_the_fit_does_and_keeps_their_rows(options):
    games = pd.concat([GAMES.assign(result=np.nan)[:3], GAMES], ignore_index=True)
    posterior, fit = rate(games, **options, **BAYES), rate(games, **options)
    assert_allclose(posterior.coef, fit.coef, atol=0.04)
    assert_allclose(posterior.se, fit.se, rtol=0.1)
    assert (posterior.nobs, posterior.n_dropped) == (fit.nobs, 3)
    assert posterior.loo().pointwise.index.equals(games.index[3:])


def test_flat_priors_give_about_the_fit_unless_a_player_is_unbeaten():
    posterior, fit = rate(GAMES, priors="flat", reference="p00000", **BAYES), rate(GAMES, reference="p00000")
    assert_allclose(posterior.coef, fit.coef, atol=0.06)
    assert_allclose(posterior.ability_se, fit.ability_se, rtol=0.1)
    with pytest.raises(lf.FitError, match="improper"):
        rate(with_games(GAMES, ("ace", "p00001", 1)), priors="flat", **BAYES)
