"""`subset=`, `reference="largest"`, `predict(unknown=)`, and options that a verb does not have."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"age": RNG.integers(5, 70, 200) * 1.0, "brand": RNG.choice(list("abc"), 200), "years": RNG.uniform(1, 2, 200)}
)
DATA["y"] = RNG.poisson(DATA["years"] * 2)


@pytest.mark.parametrize("stream", [False, True])
def test_a_subset_is_the_fit_to_its_rows_whatever_the_others_hold(tmp_path, stream):
    junk = DATA.assign(y=DATA["y"].where(DATA["age"] >= 18, -1), brand=DATA["brand"].where(DATA["age"] > 9))
    junk.to_parquet(tmp_path / "rows.parquet")
    formula, chosen = "y ~ ns(age, 3) + brand", DATA.query("age >= 18 and brand != 'b'")
    fit = lf.fit(formula, tmp_path / "rows.parquet", "poisson", subset="age >= 18 & brand != 'b'", stream=stream)
    assert_allclose(fit.coef, lf.fit(formula, chosen, "poisson").coef)
    assert (fit.nobs, fit.n_dropped) == (len(chosen), 0)
    loaded = lf.load(fit.save(tmp_path / "m.lf", data=True))
    assert_allclose(loaded.residuals(), fit.residuals())
    assert f"{200 - len(chosen)} rows were outside the subset" in str(loaded.summary())


def test_a_row_that_a_missing_value_leaves_open_counts_as_missing():
    data = DATA.assign(flag=np.where(DATA.index < 50, np.nan, 0.0))
    fit = lf.fit("y ~ 1", data, subset="flag > 0 | age > 30")
    assert (fit.nobs, fit.n_dropped) == ((DATA["age"] > 30).sum(), (DATA["age"][:50] <= 30).sum())


@pytest.mark.parametrize(
    ("subset", "words"), [("age", "true or false"), (DATA["age"] > 1, "as text"), ("scale(age) > 0", "scale")]
)
def test_a_subset_must_be_a_condition(subset, words):
    with pytest.raises(lf.LinkfitError, match=words):
        lf.fit("y ~ 1", DATA, subset=subset)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ age", {"subset": "brand != 'bb'"}),
        ("y ~ age", {"subset": "age > 9 & 'bb' == brand"}),
        ("y ~ I(brand == 'bb')", {}),
        ("y ~ ifelse(brand %in% c('bb', 'z'), age, 0)", {}),
        ("I(brand == 'bb') ~ age", {}),
        ("y ~ age", {"dispersion": "I(brand == 'bb')"}),
    ],
)
@pytest.mark.parametrize("verb", [lf.fit, lf.sample, partial(lf.fit_each, by="y")])
def test_a_comparison_with_a_misspelt_level_is_refused(verb, formula, options):
    with pytest.raises(lf.DataError, match=r"names 'bb'.* 'brand' has no such level. Did you mean 'b'"):
        verb(formula, DATA, **options)


def test_a_list_with_one_level_that_no_row_has_is_fitted_with_a_warning():
    with pytest.warns(lf.LinkfitWarning, match="names 'z', .* 'a', 'b', 'c'"):
        assert lf.fit("y ~ age", DATA, subset="brand %in% c('a', 'z')").nobs == (DATA["brand"] == "a").sum()


def test_a_compared_level_may_be_an_unused_category_or_absent_from_some_of_the_rows(tmp_path):
    declared = DATA.assign(brand=pd.Categorical(DATA["brand"], list("abcz")))
    assert lf.fit("y ~ age", declared, subset="brand != 'z'").nobs == len(DATA)
    assert not len(lf.fit_each("y ~ age", DATA, by="brand", subset="brand != 'c' | age > 30").failed)
    for brand, rows in DATA.groupby("brand"):
        rows.to_parquet(tmp_path / f"{brand}.parquet")
    fit = lf.fit("y ~ I(brand == 'c')", tmp_path, stream=True)
    assert fit.predict(pd.DataFrame({"brand": ["a"]}))[0] == pytest.approx(DATA.query("brand != 'c'")["y"].mean())
    with pytest.raises(lf.DataError, match="no such level"):
        lf.fit("y ~ I(brand == 'C')", tmp_path, stream=True)


@pytest.mark.parametrize("role", ["exposure", "weights", "frequencies"])
def test_the_largest_level_is_the_reference(role):
    data = DATA.assign(size=np.where(DATA["brand"] == "c", 9, 1))
    fit = lf.fit("y ~ C(brand, reference='largest')", data, "poisson", **{role: "size"})
    assert [name[-2] for name in fit.coef.index[1:]] == ["a", "b"]


def test_an_unknown_level_is_missing_or_the_reference_when_asked():
    fit = lf.fit("y ~ C(brand, reference='b') * age", DATA, "poisson")
    new = pd.DataFrame({"brand": ["a", "z", None, "b"], "age": 30})
    a, b = fit.predict(new.iloc[[0, 3]])
    assert_allclose(fit.predict(new, unknown="missing"), [a, np.nan, np.nan, b])
    assert_allclose(fit.predict(new, unknown="reference"), [a, b, np.nan, b])


@pytest.mark.parametrize(
    ("option", "words"), [("nAGQ", "quadrature="), ("offset", r"offset\(x\)"), ("wieghts", "'weights'")]
)
def test_an_unknown_option_gets_our_spelling(option, words):
    with pytest.raises(lf.OptionError, match=words):
        lf.fit("y ~ 1", DATA, **{option: "age"})


def test_held_out_rows_are_all_scored_whether_or_not_they_meet_the_subset():
    fit, same = (
        lf.fit("y ~ brand", DATA, "poisson", subset="age < 40"),
        lf.fit("y ~ brand", DATA.query("age < 40"), "poisson"),
    )
    for held_out in (DATA, DATA.query("age >= 40").drop(columns="age")):
        assert fit.log_score(held_out) == pytest.approx(same.log_score(held_out))


def test_held_out_sets_are_all_scored_whether_or_not_they_meet_the_subset():
    women, formula = lf.datasets.load("infert"), "case ~ induced + strata(set)"
    fit = lf.fit(formula, women, "binomial", subset="set <= 40")
    same = lf.fit(formula, women.query("set <= 40"), "binomial")
    assert fit.log_score(women) == pytest.approx(same.log_score(women))
