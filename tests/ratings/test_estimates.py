import numpy as np
import pandas as pd
import pytest
from leagues import league, log_chances, rate
from numpy.testing import assert_allclose

import linkfit as lf

GAMES = league()


def signed(frame):
    return pd.get_dummies(frame["home"], dtype=float) - pd.get_dummies(frame["away"], dtype=float)


def assert_same(found, wanted):
    assert_allclose(found.coef, wanted.coef, rtol=1e-6, atol=1e-7)
    assert_allclose(found.se, wanted.se, rtol=1e-5, atol=1e-7)


def test_loglik_is_the_sum_of_the_games_log_probabilities():
    fit = rate(GAMES)
    assert fit.loglik == pytest.approx(log_chances(GAMES, fit.abilities, *fit.coef[["advantage", "draw"]]).sum())
    assert fit.nobs == len(GAMES)
    assert fit.aic == pytest.approx(2 * (7 + 2) - 2 * fit.loglik)


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize(
    "options", [{}, {"weights": "times"}, {"frequencies": "times"}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": "week"}]
)
def test_without_draws_it_is_a_logit_on_signed_columns(options):
    games = league(draws=False)
    columns = signed(games).iloc[:, 1:]
    logit = lf.fit(f"result ~ {' + '.join(columns)} + x + weather", games.join(columns), "binomial", **options)
    fit = rate(games, covariates="x + weather", reference="p00000", **options)
    names = {f"ability[{player}]": player for player in columns} | {"advantage": "Intercept"}
    table = fit.tidy().rename(names).drop("ability[p00000]")
    assert_allclose(table["estimate"], logit.coef[table.index], atol=1e-6)
    assert_allclose(table["se"], logit.se[table.index], rtol=1e-5)


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize("options", [{}, {"cluster": "week"}])
def test_without_a_reference_abilities_and_errors_are_the_centred_ones(options):
    fit, anchored = rate(GAMES, **options), rate(GAMES, reference="p00003", **options)
    count = len(fit.players)
    centring = np.eye(count) - 1 / count
    covariance = centring @ anchored.vcov.to_numpy()[:count, :count] @ centring
    assert anchored.abilities["p00003"] == anchored.ability_se["p00003"] == 0
    assert_allclose(fit.abilities, centring @ anchored.abilities, atol=1e-7)
    assert_allclose(fit.ability_se, np.sqrt(covariance.diagonal()), rtol=1e-5)
    assert_allclose(fit.vcov.to_numpy()[:count, :count], covariance, atol=1e-7)
    difference = fit.contrast("ability[p00000] - ability[p00003]")
    assert difference["se"] == pytest.approx(anchored.ability_se["p00000"], rel=1e-5)


def test_a_covariate_far_from_zero_changes_only_the_advantage():
    plain, far = rate(GAMES, covariates="x"), rate(GAMES.assign(x=GAMES["x"] + 1e6), covariates="x")
    assert_allclose(far.tidy().drop("advantage").iloc[:, :2], plain.tidy().drop("advantage").iloc[:, :2], atol=1e-6)


def test_frequencies_equal_repeated_games():
    short = rate(GAMES, frequencies="times", cov="HC0")
    long = rate(GAMES.loc[GAMES.index.repeat(GAMES["times"])], cov="HC0")
    assert_same(short, long)
    assert (short.nobs, short.loglik) == (long.nobs, pytest.approx(long.loglik))


@pytest.mark.parametrize("draws", [True, False])
def test_a_table_of_counts_equals_its_games(draws):
    games = league(draws=draws)
    table = pd.crosstab([games["home"], games["away"]], games["result"]).reindex(columns=[1, 0, 0.5], fill_value=0)
    table = table.set_axis(["draw", "win", "loss"], axis=1).reset_index()  # the order counts, not the names
    assert_same(lf.paired(table, "home", "away", counts=("draw", "win", "loss")), rate(games))


@pytest.mark.parametrize("draws", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"covariates": "weather + offset(x)"}, {"weights": "times"}, {"cluster": "week"}], ids=str
)
def test_the_poisson_form_gives_the_same_fit(draws, options):
    games = league(draws=draws)
    poisson, direct = rate(games, method="poisson", **options), rate(games, **options)
    assert_same(poisson, direct)
    assert poisson.loglik == pytest.approx(direct.loglik)


def test_the_poisson_table_has_three_rows_for_each_ordered_pair():
    table, met = rate(GAMES).poisson_table(), GAMES.groupby(["home", "away"]).size()
    assert len(table) == 3 * len(met)
    assert table.groupby(["home", "away"], observed=True)["count"].sum().tolist() == met.tolist()
    assert table.query("result == 'draw'")["count"].sum() == (GAMES["result"] == 0.5).sum()


def test_swapping_the_sides_turns_the_advantage_round():
    swapped = lf.paired(GAMES.assign(result=1 - GAMES["result"]), "away", "home", "result")
    assert swapped.coef["advantage"] == pytest.approx(-rate(GAMES).coef["advantage"])
    assert_allclose(swapped.abilities, rate(GAMES).abilities, atol=1e-8)


@pytest.mark.usefixtures("either_solver")
def test_an_advantage_that_no_game_has_is_aliased():
    fit = rate(GAMES.assign(ground=False), advantage="ground")
    assert fit.aliased == ["advantage"]
    assert_allclose(fit.abilities, rate(GAMES, advantage=False).abilities, atol=1e-7)


@pytest.mark.usefixtures("either_solver")
def test_a_covariate_of_the_players_alone_is_aliased():
    height = np.random.default_rng(0).normal(180, 10, GAMES["home"].nunique())
    fit = rate(GAMES.assign(taller=signed(GAMES) @ height), covariates="taller")
    assert fit.aliased == ["taller"]
    assert_allclose(fit.abilities, rate(GAMES).abilities, atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"advantage": False}, {"hierarchical": True}], ids=str)
def test_a_factor_among_the_covariates_has_treatment_contrasts(options):
    names = rate(GAMES, covariates="weather", **options).coef.index
    assert [name for name in names if "weather" in name] == ["weather[T.rain]", "weather[T.snow]"]


def test_profile_intervals_are_near_wald_ones_and_abilities_need_a_reference():
    anchored, names = rate(GAMES, reference="p00001"), ["ability[p00000]", "advantage"]
    assert_allclose(anchored.confint(method="profile", names=names), anchored.confint(names=names), atol=0.03)
    assert list(rate(GAMES).confint(method="profile").index) == ["advantage", "draw"]
    with pytest.raises(lf.OptionError, match="reference="):
        rate(GAMES).confint(method="profile", names=names)


def test_drop1_tests_the_advantage():
    ratio = 2 * (rate(GAMES).loglik - rate(GAMES, advantage=False).loglik)
    assert rate(GAMES).drop1().loc["advantage", "statistic"] == pytest.approx(ratio)
    assert lf.anova(rate(GAMES, advantage=False), rate(GAMES)).statistic == pytest.approx(ratio)


@pytest.mark.parametrize("reference", [None, "p00002"])
def test_hierarchical_abilities_are_the_penalised_maximum_with_its_errors(reference):
    games = league(draws=False)
    fit = rate(games, hierarchical=True, advantage=False, reference=reference)
    design, variance = signed(games).to_numpy(), fit.varcomp["sd(ability)"] ** 2
    chance = 1 / (1 + np.exp(-design @ fit.abilities.to_numpy()))
    assert_allclose(design.T @ (games["result"] - chance), (fit.abilities - fit.abilities.mean()) / variance, atol=1e-5)
    shift = np.eye(8) - (1 / 8 if reference is None else np.eye(8)[2])
    covariance = np.linalg.inv(design.T * chance * (1 - chance) @ design + np.eye(8) / variance)
    assert_allclose(fit.ability_se, np.sqrt((shift @ covariance @ shift.T).diagonal()), rtol=1e-4)


def test_hierarchical_errors_approach_the_plain_ones_with_many_games():
    games = league(games=20_000)
    shrunk, plain = rate(games, hierarchical=True), rate(games)
    assert_allclose(shrunk.abilities, plain.abilities, atol=0.01)
    assert_allclose(shrunk.ability_se, plain.ability_se, rtol=0.01)
