"""`lf.fit_each` gives what a loop of `lf.fit` gives, whichever way a level is fitted."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES, EVERY_FAMILY
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.results import each


@pytest.fixture(autouse=True, scope="module")
def together():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(each, "_TOGETHER_FROM", 0)
        yield


def check_against_loop(formula, data, family, **options):
    """Returns the fits, and the levels that were fitted alone."""
    alone, fit_alone = [], each.DividedRows.fit
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.LinkfitWarning)
        patch.setattr(
            each.DividedRows,
            "fit",
            lambda split, code, caution: (alone.append(code), fit_alone(split, code, caution))[1],
        )
        fits = lf.fit_each(formula, data, family, by="g", **options)
    table = fits.tidy().drop(columns="qvalue")
    for level, rows in data.groupby("g", observed=False):
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                fit = lf.fit(formula, rows, family, **options)
        except lf.LinkfitError as error:
            assert fits.failed[level] == str(error)
            assert level not in fits
            continue
        assert table.loc[level].index.tolist() == fit.coef.index.tolist()
        assert_allclose(table.loc[level], fit.tidy(), rtol=1e-5, atol=1e-7)
        assert_allclose(fits.aux.loc[level][list(fit.aux)], list(fit.aux.values()), rtol=1e-5)
        assert fits.nobs[level] == fit.nobs
        assert fits.warnings.get(level, "") == " ".join(str(warning.message) for warning in caught)
    return fits, alone


@pytest.mark.parametrize("case", [*EVERY_FAMILY, CASES["gamma-log"], CASES["poisson-sqrt"]], ids=str)
def test_every_family_equals_the_loop(case):
    check_against_loop(case.formula, case.simulate(rows=360, groups=3), case.family)


@pytest.mark.parametrize("name", ["gaussian-identity", "poisson-log", "negbin-log", "binomial-probit", "ordinal-logit"])
def test_ordinary_levels_are_fitted_together(name):
    case = CASES[name]
    assert check_against_loop(case.formula, case.simulate(rows=800, groups=4), case.family)[1] == []


TROUBLES = {
    "none": lambda rows: rows,
    "separated": lambda rows: rows.assign(y=rows["y"].mask(rows["f"] == "b", 0)),
    "all zeros": lambda rows: rows.assign(y=0),
    "aliased": lambda rows: rows.assign(z=2 * rows["x"] + 1),
    "nearly aliased": lambda rows: rows.assign(z=1e6 + rows["z"]),
    "no reference": lambda rows: rows[rows["f"] != "a"],
    "no last level": lambda rows: rows[rows["f"] != "c"],
    "saturated": lambda rows: rows[:5],
    "empty": lambda rows: rows[:0],
    "all missing": lambda rows: rows.assign(x=np.nan),
    "some missing": lambda rows: rows.assign(x=rows["x"].mask(rows["z"] > 1)),
    "no level": lambda rows: rows.assign(g=np.nan),
    "negative": lambda rows: rows.assign(y=-1),
}
OPTIONS = [{}, {"weights": "w"}, {"frequencies": "w"}, {"subset": "x > -1"}, {"cov": "HC1"}]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(["gaussian-identity", "poisson-log", "quasipoisson-log", "negbin-log", "binomial-logit"]),
    st.lists(st.sampled_from(list(TROUBLES)), min_size=4, max_size=4),
    st.sampled_from(OPTIONS),
    st.integers(0, 999),
)
def test_levels_in_trouble_equal_the_loop_and_disturb_no_other(name, troubles, options, seed):
    data = CASES[name].simulate(rows=300, groups=5, seed=seed).assign(w=np.arange(300) % 3 + 1)
    parts = [TROUBLES[trouble](data[data["g"] == g]) for g, trouble in enumerate(["none", *troubles])]
    data = pd.concat(parts).sample(frac=1, random_state=seed).astype({"g": pd.CategoricalDtype(range(5))})
    check_against_loop("y ~ x + z + f", data, CASES[name].family, **options)


@pytest.mark.parametrize("terms", ["poly(x, 2)", "scale(x)", "C(f, reference='largest')", "x * f", "0 + f + offset(z)"])
def test_each_level_has_its_own_transforms(terms):
    check_against_loop(f"y ~ {terms}", CASES["poisson-log"].simulate(rows=300, groups=4), "poisson")


@pytest.fixture(scope="module")
def shops():
    data = CASES["poisson-log"].simulate(rows=600, groups=10)
    data.loc[data["g"] == 3, "y"] = 0
    with pytest.warns(lf.SeparationWarning, match="1 of the 10 levels of 'g' has a warning"):
        return data, lf.fit_each("y ~ .", data, "poisson", by="g")


def test_q_values_are_benjamini_and_hochbergs_within_each_term(shops):
    table = shops[1].tidy()
    assert table.index.names == ["g", "term"]
    assert list(shops[1].coef) == ["Intercept", "x", "z", "f[T.b]", "f[T.c]"]
    for _, rows in table.dropna(subset="pvalue").groupby("term"):
        assert_allclose(rows["qvalue"], scipy.stats.false_discovery_control(rows["pvalue"]))
    assert table.loc[3, "qvalue"].isna().all()


def test_a_level_is_a_whole_fit_and_predicts_its_own_rows(shops):
    data, fits = shops
    assert isinstance(fits[4], lf.Fit)
    assert_allclose(fits[4].coef, fits.coef.loc[4])
    new = data[data["g"] != 3].iloc[::-7].replace({"g": {5: 99}})
    predicted = fits.predict(new)
    assert predicted.index.equals(new.index)
    assert predicted.isna().equals(new["g"] == 99)
    assert_allclose(predicted[new["g"] == 4], fits[4].predict(new[new["g"] == 4]))
    with pytest.raises(KeyError, match="no level 99"):
        fits[99]


def test_the_summary_and_plots_count_the_discoveries(shops):
    pyplot.switch_backend("agg")
    fits = shops[1]
    assert "Warnings in 1: 3." in fits.summary()
    found = (fits.tidy().xs("x", level="term")["qvalue"] < 0.05).sum()
    assert fits.summary().sections[1].table.loc["x", "Positive"] == str(found)
    assert len(fits.plot("volcano").axes[0].lines[1].get_xdata()) == found
    assert len(fits.plot(term="z").axes[0].get_yticklabels()) == 10
    pyplot.close("all")


def test_a_fault_that_every_level_has_is_an_error():
    with pytest.raises(lf.DataError, match="No level of 'g' has a fit"):
        lf.fit_each("y ~ 1", {"y": [-1, -2], "g": ["a", "b"]}, "poisson", by="g")


def test_the_fits_are_saved_together_and_reported_without_their_names(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"who": np.repeat(["ann@x.org", "bob@x.org", "cy@x.org"], 20), "x": rng.normal(size=60)})
    data["y"] = np.where(data["who"] == "bob@x.org", np.nan, data["x"] + rng.normal(size=60))
    with pytest.warns(lf.LinkfitWarning, match="no fit"):
        fits = lf.fit_each("y ~ x", data, by="who")
    loaded = lf.load(fits.save(tmp_path / "fits.lf"))
    assert (loaded.summary(), loaded.failed, list(loaded)) == (fits.summary(), fits.failed, list(fits))
    assert_allclose(loaded.tidy(), fits.tidy(), rtol=1e-6)
    assert_allclose(loaded.predict(data), fits.predict())
    with pytest.raises(lf.FitError, match="data="):
        loaded.predict()
    assert "@x.org" not in loaded.report(tmp_path / "a.html").read_text("utf-8")
    assert "bob@x.org" in loaded.report(tmp_path / "b.html", labels=True).read_text("utf-8")
