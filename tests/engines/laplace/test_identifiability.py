"""Spreads that the design cannot determine are refused by name, and those that it can are fitted."""

import numpy as np
import pandas as pd
import pytest

import linkfit as lf

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")


def visits(people=20, each=6):
    rng, (person, time) = np.random.default_rng(0), np.divmod(np.arange(people * each), each)
    data = pd.DataFrame({"person": person, "time": time, "arm": person % 2, "task": np.where(time % 2, "a", "b")})
    mean = np.exp(1 + rng.normal(0, 0.4, people)[person] + rng.normal(0, 0.1, people)[person] * time)
    return data.assign(y=1 + rng.poisson(3 * mean), later=2.0 * time + 1, varied=time + rng.random(len(time)))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("(arm | person)", r"sd\(person: arm\), cor\(person: Intercept, arm\)"),
        ("(time + later | person)", "'later' is a combination of 'Intercept', 'time'"),
        ("(task | person) + (1 | person:task)", r"sd\(person:task: Intercept\)"),
        ("C(person) + (1 | person)", "already give each level of 'person' its own Intercept"),
    ],
)
def test_confounded_spreads_are_named(terms, words, family):
    with pytest.raises(lf.DataError, match=words):
        lf.fit(f"y ~ time + {terms}", visits(), family)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_two_visits_confound_a_slope_with_the_residual_unless_their_times_vary(family):
    with pytest.raises(lf.DataError, match="the residual's spread"):
        lf.fit("y ~ time + (time | person)", visits(60, 2), family)
    assert np.isfinite(lf.fit("y ~ varied + (varied | person)", visits(60, 2), family).se).all()


def test_each_kind_of_group_can_have_its_own_spread():
    assert len(lf.fit("y ~ time + (0 + C(arm) || person)", visits()).varcomp) == 2


def test_a_maximum_at_the_edge_of_a_link_is_named():
    g, x = np.divmod(np.arange(60), 6)
    y = np.random.default_rng(0).poisson((g > 0) * (3 + g + x))
    with pytest.raises(lf.FitError, match="identity link, the effects of 'g'"):
        lf.fit("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, "poisson", "identity")


def test_hierarchical_abilities_reach_their_limit_where_the_second_player_never_wins():
    rng = np.random.default_rng(0)
    first, ability = rng.integers(6, size=120), np.linspace(-2, 2, 6)
    second = (first + rng.integers(1, 6, size=120)) % 6
    games = {"a": first, "b": second, "result": np.where(rng.logistic(ability[first] - ability[second]) > 0, 1, 0.5)}
    with pytest.warns(lf.SeparationWarning) as caught:
        fit = lf.paired(games, first="a", second="b", result="result", hierarchical=True)
    assert len(caught) == 1
    assert "noise" not in str(fit.summary())
    assert np.isinf(fit.coef).all()
    assert 0 < fit.varcomp.item() < 10


@pytest.mark.parametrize("term", ["ar1(time | g)", "(1 | g:time)"])
def test_an_effect_for_each_row_is_refused_where_frequencies_repeat_the_rows(term):
    data = {"y": np.random.default_rng(0).normal(size=60), "g": np.arange(60) // 10, "time": np.arange(60) % 10}
    with pytest.raises(lf.DataError, match=r"frequencies= repeats each row.*weights="):
        lf.fit(f"y ~ {term}", data | {"times": np.full(60, 3)}, frequencies="times")
