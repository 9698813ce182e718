"""What R's users type means what it means in R, or gets a message with our spelling."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RNG.uniform(10, 70, 240).round(),
        "k": RNG.integers(0, 5, 240),
        "f": RNG.choice(list("abc"), 240),
        "h": pd.Categorical(RNG.choice(["low", "high"], 240), ["low", "high"]),
        "g": np.repeat(np.arange(12), 20),
    }
)
DATA["y"] = DATA["x"] / 30 + (1 + DATA["k"] / 3) * RNG.normal(size=12)[DATA["g"]] + RNG.normal(size=240)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ('I(f %in% c("a", "c"))', DATA["f"] != "b"),
        ("I(!k %in% (1, 2))", ~DATA["k"].isin([1, 2])),
        ("I(k %in% 1:3)", DATA["k"].between(1, 3)),
        ("I(k %in% 1:2.5)", DATA["k"].between(1, 2)),
        ("I(cut(x, [20, 35], labels=3:1) == 3)", DATA["x"] <= 20),
        ("I(k - 2 > 0 | (k - 2) %in% c(-2, -1))", DATA["k"] != 2),
        ("cut(x, [20, 35, 50])", pd.cut(DATA["x"], [0, 20, 35, 50, 99])),
        ("cut(x, c(-Inf, 20, 35, Inf), right=F)", pd.cut(DATA["x"], [0, 20, 35, 99], right=False)),
    ],
)
def test_a_term_is_the_column_that_r_would_make(term, column):
    assert_allclose(lf.fit(f"y ~ {term}", DATA).coef, lf.fit("y ~ made", DATA.assign(made=column)).coef)


def test_cut_names_its_bands_and_places_any_new_value():
    fit = lf.fit("y ~ 0 + cut(x, [20, 35.5])", DATA)
    assert [name.partition(")[")[2][:-1] for name in fit.coef.index] == ["(-inf, 20]", "(20, 35.5]", "(35.5, inf]"]
    assert_allclose(fit.predict({"x": [-5, 20, 20.5, 1e6, np.nan]}), [*fit.coef.iloc[[0, 0, 1, 2]], np.nan])


def test_interaction_varies_its_first_factor_fastest_however_the_rows_are_split(tmp_path):
    for at, (_, part) in enumerate(DATA.sort_values("f", ascending=False).groupby("f", sort=False)):
        part.to_parquet(tmp_path / f"{at}.parquet")
    names = [f"interaction(f, h)[{f}.{h}]" for h in ("low", "high") for f in "abc"]
    for data in (DATA, tmp_path):
        assert list(lf.fit("y ~ 0 + interaction(f, h)", data, stream=True).coef.index) == names


def test_a_natural_spline_is_straight_beyond_its_boundary_knots():
    fit = lf.fit("y ~ splines::ns(x, df=3, Boundary.knots=c(20, 60))", DATA)
    bends = np.diff(fit.predict({"x": [10, 15, 20, 25]}), 2)
    assert abs(bends[0]) < 1e-10 < abs(bends[1])


@pytest.mark.parametrize(("theirs", "ours"), [("us(k | g)", "(k | g)"), ("diag(k | g)", "(k || g)")])
@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_glmmtmb_structures_are_bars(theirs, ours):
    pd.testing.assert_series_equal(lf.fit(f"y ~ {theirs}", DATA).varcomp, lf.fit(f"y ~ {ours}", DATA).varcomp)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("rcs(x, 4)", r"ns\(x, df=k - 1\)"),
        ("cut(x, 4)", "list of the numbers"),
        ("cut(x, [20], labels=['young'])", "2 different labels"),
        ("I(x == 'old')", "column of numbers"),
        ("I(x %in% k)", "fixed value"),
        ("ability(f, h) + strata(g)", "two players in one row"),
    ],
)
def test_what_cannot_be_read_as_in_r_is_explained(term, words):
    with pytest.raises(lf.FormulaError, match=words):
        lf.fit(f"y ~ {term}", DATA)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize(
    ("subset", "kept"),
    [
        ("3 < hour <= 7", range(4, 8)),
        ("9 > hour >= 2 != hour", range(3, 9)),
        ("time >= '2024-03-02'", range(24, 48)),
        ("'2024-03-01 05:00' < time <= '2024-03-01T09:00'", range(6, 10)),
        ("time < end", range(10)),
    ],
)
def test_comparisons_can_be_chained_and_of_dates(subset, kept, zone):
    times = pd.date_range("2024-03-01", periods=48, freq="h", tz=zone)
    data = pd.DataFrame({"hour": np.arange(48), "time": times, "end": times[10]})
    assert lf.fit("hour ~ 1", data, subset=subset).predict().iloc[0] == pytest.approx(np.mean(kept))


@pytest.mark.parametrize(
    ("subset", "words"),
    [("x > 1 and k > 0", "Write &"), ("k = 1", "Write =="), ("factor(k, levels=c(1, 2)) == 1", "reference=")],
)
def test_a_condition_in_another_language_gets_our_spelling(subset, words):
    with pytest.raises(lf.FormulaError, match=words):
        lf.fit("y ~ 1", DATA, subset=subset)


@pytest.mark.parametrize(
    "terms",
    ["log(x+1):k + s(log(x + 1))", "C(f) + s(x, by=C( f ))", "as.numeric( g ) + ar1(g)"],
)
@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_a_variable_may_be_spaced_differently_in_each_term(terms):
    assert_allclose(lf.fit(f"y ~ {terms}", DATA).coef, lf.fit(f"y ~ {terms.replace(' ', '')}", DATA).coef)
