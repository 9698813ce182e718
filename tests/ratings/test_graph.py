"""Groups that never meet, and players who won or lost everything."""

import numpy as np
import pandas as pd
import pytest
from leagues import league, rate, with_games
from numpy.testing import assert_allclose

import linkfit as lf

GAMES = league()
EXTREMES = [
    ("ace", "p00001", 1),
    ("p00002", "ace", 0),
    ("dud", "p00001", 0),
    ("ace", "stray", 1),  # below a player who is above everyone: no telling where
    ("twin1", "twin2", 0.5),
    ("twin1", "p00003", 1),
]


def separated(frame, **options):
    with pytest.warns(lf.SeparationWarning, match="hierarchical=True"):
        return rate(frame, **options)


def test_groups_that_never_meet_are_named():
    with pytest.raises(lf.DataError, match=r"2 groups.*2 players \('Oak', 'Yew'\); 8 players \('p00000'"):
        rate(with_games(GAMES, ("Oak", "Yew", 1), ("Yew", "Oak", 1)))


def test_a_game_of_no_weight_links_nobody():
    games = with_games(GAMES, ("Oak", "Yew", 0.5), ("Oak", "p00000", 0.5)).assign(weight=[1] * 401 + [0])
    with pytest.raises(lf.DataError, match="never meet"):
        rate(games, weights="weight")


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize("method", ["ml", "poisson"])
def test_the_rest_keep_their_values_beside_players_who_won_or_lost_everything(method):
    fit, rest = separated(with_games(GAMES, *EXTREMES[:4]), method=method), rate(GAMES)
    assert_allclose(fit.abilities[["ace", "dud", "stray"]], [np.inf, -np.inf, np.nan])
    assert fit.separated == ["ability[ace]", "ability[dud]", "ability[stray]"]
    assert_allclose(fit.coef[rest.coef.index], rest.coef, atol=1e-6)
    assert_allclose(fit.se[rest.coef.index], rest.se, rtol=1e-5)
    assert fit.loglik == pytest.approx(rest.loglik)


@pytest.mark.filterwarnings("ignore:The predictions for:linkfit.SeparationWarning")
def test_predictions_take_their_limits():
    fit = separated(with_games(GAMES, *EXTREMES))
    chances = fit.predict(
        {"home": ["ace", "dud", "stray", "twin1", "ace"], "away": ["p00005"] * 3 + ["twin2", "twin1"]}
    )
    assert_allclose(chances.iloc[:3], [[1, 0, 0], [0, 1, 0], [np.nan] * 3])
    assert 0.1 < chances.loc[3, "draw"] < 0.9
    assert chances.loc[4].isna().all()


def test_an_unbeaten_group_is_infinite_but_its_members_can_be_compared():
    fit = separated(with_games(GAMES, *EXTREMES))
    assert (fit.abilities[["twin1", "twin2"]] == np.inf).all()
    assert fit.contrast("ability[twin1] - ability[twin2]")["estimate"] == pytest.approx(-fit.coef["advantage"])


def test_the_ranking_puts_infinite_abilities_at_its_ends():
    ranking = separated(with_games(GAMES, *EXTREMES[:4])).ranking()
    assert [ranking.index[0], *ranking.index[-2:]] == ["ace", "dud", "stray"]
    assert (ranking["rank_lower"].min(), ranking["rank_upper"].max()) == (2, 9)


def test_an_unbeaten_reference_gives_way_to_centring():
    with pytest.warns(lf.SeparationWarning) as caught:
        fit = rate(with_games(GAMES, *EXTREMES[:2]), reference="ace")
    assert "reference player 'ace' has no finite ability" in str(caught[0].message)
    assert fit.abilities["ace"] == np.inf
    assert_allclose(fit.abilities.drop("ace"), rate(GAMES).abilities, atol=1e-7)


def test_hierarchical_abilities_are_all_finite():
    abilities = rate(with_games(GAMES, *EXTREMES), hierarchical=True).abilities
    assert np.isfinite(abilities).all()
    assert abilities["ace"] > 0 > abilities["dud"]


@pytest.mark.usefixtures("either_solver")
def test_a_first_player_who_always_wins_has_an_infinite_advantage():
    fit = separated(GAMES.assign(result=1))
    assert fit.coef["advantage"] == np.inf


def test_a_knockout_orders_its_players_and_measures_none():
    cup = pd.DataFrame({"home": ["a", "c", "a"], "away": ["b", "d", "c"], "result": 1})
    fit = separated(cup, advantage=False)
    assert_allclose(fit.abilities, [np.inf, np.nan, 0, -np.inf])
    assert "Ranking" in fit.summary()


def test_thousands_of_players_with_hundreds_unbeaten_need_no_dense_matrix(monkeypatch):
    monkeypatch.setattr("linkfit.limits.DENSE_COEFFICIENTS", 1_000)
    games = league(2_000, 20_000, seed=1)
    games = with_games(games, *((f"ace{i}", f"p{i:05}", 1) for i in range(500)))
    fit = separated(games)
    finite = fit.abilities.index[np.isfinite(fit.abilities)]
    assert (fit.abilities.filter(like="ace") == np.inf).all()
    rest = rate(games[games["home"].isin(finite) & games["away"].isin(finite)])
    assert_allclose(fit.abilities[finite], rest.abilities, atol=1e-6)

    with pytest.raises(lf.FitError, match="contrast"):
        fit.ability_se  # noqa: B018
    assert 0.3 < fit.contrast("ability[p00001] - ability[p00002]")["se"] < 2
    assert list(fit.ranking().columns) == ["rank", "ability", "games", "score"]
    assert "advantage" in fit.summary()
