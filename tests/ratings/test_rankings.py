"""Plackett and Luce's model, against its likelihood written out contest by contest."""

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

import linkfit as lf

QUICK = {"chains": 2, "draws": 500, "seed": 1}


def races(count=60, players=6, entrants=4, ranked=None, sd=0.8, seed=0):
    rng = np.random.default_rng(seed)
    ability = rng.normal(0, sd, players)
    field = rng.random((count, players)).argsort(axis=1)[:, :entrants]
    rank = 1.0 + (-rng.gumbel(ability[field])).argsort(axis=1).argsort(axis=1).ravel()
    contest, player = np.repeat(np.arange(count), entrants), [f"p{i:02}" for i in field.ravel()]
    return pd.DataFrame({"contest": contest, "player": player, "rank": np.where(rank > (ranked or 99), np.nan, rank)})


def choices(data):
    """Each choice as a row of flags for the players who are left, and the winners' numbers."""
    codes, players = pd.factorize(data["player"], sort=True)
    left, winners = [], []
    for _, contest in data.assign(code=codes).sort_values("rank").groupby("contest"):
        order = contest["code"].tolist()
        for place in range(contest["rank"].count()):
            left.append(np.isin(np.arange(len(players)), order[place:]))
            winners.append(order[place])
    return np.array(left), np.array(winners)


def expansion(made, abilities):
    """The log-likelihood, its gradient and its information."""
    left, winners = made
    chances = left * np.exp(abilities)
    chances /= chances.sum(axis=1, keepdims=True)
    gradient = np.bincount(winners, minlength=len(abilities)) - chances.sum(axis=0)
    information = np.diag(chances.sum(axis=0)) - chances.T @ chances
    return np.log(chances[np.arange(len(winners)), winners]).sum(), gradient, information


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(2, 6), st.integers(1, 6), st.integers(0, 99))
def test_full_and_partial_rankings_are_at_the_maximum(entrants, ranked, seed):
    data = races(150, entrants=entrants, ranked=ranked, sd=0.4, seed=seed)
    fit = lf.rankings(data.sample(frac=1, random_state=seed))
    value, gradient, information = expansion(choices(data), fit.abilities.to_numpy())
    assert fit.loglik == pytest.approx(value)
    assert abs(gradient).max() < 1e-5
    assert fit.ability_se.to_numpy() == pytest.approx(np.sqrt(np.linalg.pinv(information, 1e-9).diagonal()), 1e-5)
    assert fit.nobs == 150
    assert fit.bic == pytest.approx(-2 * value + 5 * np.log(150))


def test_races_of_two_are_games():
    data = races(entrants=2)
    first, second = data.iloc[::2].reset_index(), data.iloc[1::2].reset_index()
    games = pd.DataFrame({"first": first["player"], "second": second["player"], "result": 2 - first["rank"]})
    for options in ({}, {"reference": "p02"}, {"hierarchical": True}, {"hierarchical": True, "reference": "p02"}):
        found, wanted = lf.rankings(data, **options), lf.paired(games, advantage=False, **options)
        columns = ["rank", "ability", "se", "games", "score"]
        pd.testing.assert_frame_equal(found.ranking()[columns], wanted.ranking()[columns], atol=1e-3)
        assert found.loglik == pytest.approx(wanted.loglik)


def test_gaps_and_lone_entrants_mean_nothing():
    data = races()
    lone = pd.DataFrame({"contest": [-1, -2, -2], "player": ["p00", "p01", "p02"], "rank": [1, np.nan, np.nan]})
    found = lf.rankings(pd.concat([data.assign(rank=data["rank"] ** 3), lone], ignore_index=True))
    pd.testing.assert_frame_equal(found.ranking(), lf.rankings(data).ranking())
    assert found.nobs == 60


@pytest.mark.parametrize("hierarchical", [False, True])
def test_a_player_who_only_raced_alone_is_not_rated(hierarchical):
    data = races()
    data.loc[len(data)] = [-1, "hermit", 1]
    fit = lf.rankings(data, hierarchical=hierarchical)
    assert "hermit" not in fit.players
    assert fit.predict().iloc[:-1].notna().all()


def test_the_score_is_the_share_of_opponents_beaten():
    data = pd.DataFrame({"contest": [1] * 4 + [2] * 4, "player": [*"abcd", *"dcba"], "rank": [1, 2, None, None] * 2})
    table = lf.rankings(data).ranking().sort_index()
    assert table["score"].tolist() == pytest.approx([3 / 5, 2 / 5, 2 / 5, 3 / 5])
    assert table["games"].tolist() == [2] * 4


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("rank", [1, 2, 2, 4], r"In contest 0, .* share the rank 2"),
        ("player", ["p00", "p01", "p01", "p02"], r"'p01' is entered twice in contest 0"),
        ("player", ["p00", "p01", "p02", "P03"], "differ only in case"),
        ("rank", [1, 2, 3, "DNF"], "DNF"),
    ],
)
def test_a_contest_that_has_no_order_is_refused(column, values, message):
    data = races().astype({column: object})
    data.loc[:3, column] = values
    with pytest.raises(lf.DataError, match=message):
        lf.rankings(data)


def test_groups_that_never_meet_need_hierarchical_abilities():
    other = races(seed=1)
    data = pd.concat([races(), other.assign(contest=other["contest"] + 100, player="q" + other["player"])])
    with pytest.raises(lf.DataError, match="2 groups that never meet"):
        lf.rankings(data)
    assert np.isfinite(lf.rankings(data, hierarchical=True).abilities).sum() == 12


@pytest.mark.parametrize(
    ("limit", "message"), [("RANKED_COMPARISONS", "540 comparisons"), ("DENSE_COEFFICIENTS", "6 players")]
)
def test_too_many_comparisons_or_players_are_refused(limit, message, monkeypatch):
    monkeypatch.setattr(f"linkfit.limits.{limit}", 5)
    with pytest.raises(lf.DataError, match=message):
        lf.rankings(races())


def with_extremes(data):
    """Add a player who wins ten races, and one who is last in ten."""
    extra = {"contest": np.arange(20), "player": ["ace"] * 10 + ["dud"] * 10, "rank": [0] * 10 + [9] * 10}
    return pd.concat([data, pd.DataFrame(extra)], ignore_index=True)


def test_separated_players_are_infinite_and_leave_the_rest_alone():
    with pytest.warns(lf.SeparationWarning):
        fit = lf.rankings(with_extremes(races()))
    plain = lf.rankings(races())
    assert fit.abilities[["ace", "dud"]].tolist() == [np.inf, -np.inf]
    assert fit.abilities[plain.players].to_numpy() == pytest.approx(plain.abilities.to_numpy(), abs=1e-6)
    assert fit.ability_se[plain.players].to_numpy() == pytest.approx(plain.ability_se.to_numpy(), 1e-5)
    assert fit.loglik == pytest.approx(plain.loglik)
    assert fit.ranking().index[[0, -1]].tolist() == ["ace", "dud"]
    assert "inf" in str(fit.summary())
    assert np.isfinite(lf.rankings(with_extremes(races()), hierarchical=True).abilities).all()


def test_the_spread_maximises_the_laplace_approximation():
    data = races(40, players=12, ranked=2)
    made = choices(data)

    def laplace(sd):
        abilities = np.zeros(12)
        for _ in range(12):
            value, gradient, information = expansion(made, abilities)
            abilities = abilities + np.linalg.solve(information + np.eye(12) / sd**2, gradient - abilities / sd**2)
        return value - abilities @ abilities / sd**2 / 2 - np.linalg.slogdet(np.eye(12) + sd**2 * information)[1] / 2

    best = scipy.optimize.minimize_scalar(lambda sd: -laplace(sd), bounds=(0.05, 3))
    fit = lf.rankings(data, hierarchical=True)
    assert (fit.varcomp["sd(ability)"], fit.loglik) == pytest.approx((best.x, -best.fun), abs=1e-3)
    for limit in fit.varcomp_intervals().loc["sd(ability)", ["lower", "upper"]]:
        assert 2 * (fit.loglik - laplace(limit)) == pytest.approx(3.8415, abs=1e-2)


def test_equal_players_have_no_spread():
    orders = [[1, 2, 3], [2, 3, 1], [3, 1, 2]] * 3
    data = pd.DataFrame({"contest": np.repeat(range(9), 3), "player": [*"abc"] * 9, "rank": np.ravel(orders)})
    with pytest.warns(lf.BoundaryWarning):
        fit = lf.rankings(data, hierarchical=True)
    assert fit.varcomp["sd(ability)"] == 0
    assert (fit.ranking()["rank"] == 1).all()
    assert "sd(ability)" in str(fit.summary())


@pytest.fixture(scope="module", params=["ml", "hierarchical ml", "bayes", "hierarchical bayes"])
def result(request):
    sampling = {"method": "bayes", **QUICK} if "bayes" in request.param else {}
    return lf.rankings(races(200, ranked=3), hierarchical="hierarchical" in request.param, **sampling)


NEW = pd.DataFrame({"contest": ["x", "y", "x", "y", "x"], "player": ["p00", "p01", "p02", "p00", "p04"]})


def test_with_many_races_every_method_agrees(result):
    fit = lf.rankings(races(200, ranked=3))
    spread = result.varcomp["sd(ability)"] if result.setup.hierarchical else np.inf
    shrunk = fit.abilities / (1 + (fit.ability_se / spread) ** 2)
    assert (abs(result.abilities - shrunk) < 0.3 * fit.ability_se).all()
    assert result.ability_se.to_numpy() == pytest.approx(fit.ability_se.to_numpy(), 0.15)


def test_predictions_are_the_chances_of_winning(result):
    strengths = pd.Series(np.exp(result.abilities[NEW["player"]].to_numpy()))
    wanted = strengths / strengths.groupby(NEW["contest"]).transform("sum")
    assert result.predict(NEW).to_numpy() == pytest.approx(wanted.to_numpy(), abs=5e-3)
    lower, upper = (result.predict(NEW, interval="confidence")[side] for side in ("lower", "upper"))
    assert ((lower > 0) & (lower < wanted) & (wanted < upper) & (upper - lower < 0.2)).all()
    assert result.predict().groupby(races(200)["contest"]).sum().to_numpy() == pytest.approx(1)


def test_only_hierarchical_abilities_forecast_a_newcomer(result):
    entered = NEW.replace("p04", "novice")
    if not result.setup.hierarchical:
        with pytest.raises(lf.DataError, match="novice"):
            result.predict(entered)
        return
    strengths = np.exp([*result.abilities[["p00", "p02"]], 0])
    assert result.predict(entered).iloc[4] == pytest.approx(1 / strengths.sum(), abs=0.05)
    widths = [np.diff(result.predict(each, interval="confidence")[["lower", "upper"]])[4] for each in (NEW, entered)]
    assert widths[1] > 2 * widths[0]


def test_the_log_score_is_that_of_whole_orders(result):
    held_out = races(30, seed=0, ranked=2)
    value = expansion(choices(held_out), result.abilities.to_numpy())[0]
    assert result.log_score(held_out) == pytest.approx(value / 30, abs=0.01)


def test_the_summary_plot_and_report_name_the_best_player(result, tmp_path):
    best = result.abilities.idxmax()
    assert "Contests: 200, players: 6" in str(result.summary("elo"))
    assert best in [label.get_text() for label in result.plot().axes[0].get_yticklabels()]
    assert f"{best} has the highest ability" in result.report(tmp_path / "races.html").read_text()


@pytest.mark.parametrize("data", [False, True])
def test_a_loaded_result_gives_the_same_numbers(result, data, tmp_path):
    loaded = lf.load(lf.load(result.save(tmp_path / "a.lf", data=data)).save(tmp_path / "b.lf", data=data))
    assert str(loaded.summary()) == str(result.summary())
    pd.testing.assert_frame_equal(loaded.ranking(), result.ranking())
    pd.testing.assert_frame_equal(*(each.predict(NEW, interval="confidence") for each in (loaded, result)))
    if not data:
        with pytest.raises(lf.LinkfitError, match="data=True"):
            loaded.predict()
        return
    pd.testing.assert_series_equal(loaded.predict(), result.predict())
    if hasattr(result, "loo"):
        assert loaded.loo().elpd == pytest.approx(result.loo().elpd)
    elif result.setup.hierarchical:
        pd.testing.assert_frame_equal(loaded.varcomp_intervals(0.8), result.varcomp_intervals(0.8), atol=1e-4)


def test_a_loaded_fit_with_its_data_has_profile_intervals(tmp_path):
    fit = lf.rankings(races(), reference="p01")
    loaded = lf.load(fit.save(tmp_path / "a.lf", data=True))
    pd.testing.assert_frame_equal(*(each.confint(method="profile", names="ability[p03]") for each in (loaded, fit)))
