"""Labels that were written or read in two ways are never taken for two things in silence."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf


@pytest.fixture(scope="module")
def data():
    rng, g = np.random.default_rng(0), np.arange(240) % 12 + 1
    x = rng.integers(1, 9, 240)
    return pd.DataFrame({"g": g, "x": x, "y": x + rng.normal(size=13)[g] + rng.normal(size=240)})


def dates(g):
    return pd.Timestamp("2024-02-29") + pd.to_timedelta(g, "D")


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (lambda g: g.map("Site{}".format), lambda g: g.map("site{} ".format)),
        (dates, lambda g: dates(g).dt.strftime("%d/%m/%Y")),
    ],
    ids=["case", "dates"],
)
def test_a_known_group_in_another_spelling_is_not_predicted_as_new(data, fitted, given):
    fit = lf.fit("y ~ x + (1 | g)", data.assign(g=fitted(data["g"])))
    with pytest.raises(lf.DataError, match=r"'g' holds .* in row \d+, where the fit had"):
        fit.predict(data.assign(g=given(data["g"])))


@pytest.mark.parametrize(("fitted", "given"), [("{:03d}".format, int), (int, "{:.1f}".format)])
def test_a_number_finds_its_group_however_it_is_spelled(data, fitted, given):
    fit = lf.fit("y ~ x + (1 | g)", data.assign(g=data["g"].map(fitted)))
    assert_allclose(fit.predict(data.assign(g=data["g"].map(given))), fit.predict())


@pytest.mark.parametrize("group", ["g", "site:g"])
def test_a_date_with_day_and_month_swapped_is_a_new_group(data, group):
    fit = lf.fit(f"y ~ x + (1 | {group})", data.assign(g=dates(data["g"]), site="north"))
    new = pd.DataFrame({"x": [2], "g": [pd.Timestamp("2024-01-03")], "site": ["north"]})
    assert_allclose(fit.predict(new), fit.predict(new, groups="zero"))


@pytest.mark.parametrize(("formula", "options"), [("y ~ x + (1 | g)", {}), ("y ~ x", {"cluster": "g"})])
def test_groups_and_clusters_that_differ_in_case_are_refused_unless_categorical(data, formula, options):
    sites = data["g"].map("Site{}".format)
    sites = sites.where(data.index < 120, sites.str.lower())
    with pytest.raises(lf.DataError, match=r"'Site1' \(row 0\) and 'site1' \(row 120\), which differ only in case"):
        lf.fit(formula, data.assign(g=sites), **options)
    assert lf.fit(formula, data.assign(g=sites.astype("category")), **options).nobs == 240


@pytest.mark.parametrize("notation", ["%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%d %B %Y"])
def test_dates_that_name_their_month_do_not_become_a_factor(data, notation):
    with pytest.raises(lf.DataError, match="holds dates as text"):
        lf.fit("y ~ day", data.assign(day=dates(data["g"]).dt.strftime(notation)))


def test_effects_take_a_number_from_categories_but_not_from_text(data):
    fit = lf.fit("y ~ log(x)", data)
    assert_allclose(fit.marginal_effects(data=data.astype({"x": "category"})), fit.marginal_effects())
    with pytest.raises(lf.DataError, match=r"1\.2x"):
        fit.marginal_effects(data=data.assign(x=data["x"].astype(object).where(data.index != 3, "1.2x")))
    for value in ("1.5", "a", True):
        with pytest.raises(lf.LinkfitError, match="'x'"):
            fit.marginal_effects(at={"x": value})


@pytest.mark.parametrize("term", ["(1 | g)", "g", "(1 | g:h)", "ar1(x | g)"])
@pytest.mark.parametrize("names", [["1,10", "1,1", "2,5"], ["1 000", "2 000", "17"], ["1,100", "1.100", "1100"]])
def test_text_that_looks_like_numbers_stays_text_in_a_file_of_nothing_else(data, term, names, tmp_path):
    codes = np.arange(len(data)) % 6
    rows = pd.DataFrame({"g": np.array([*names, "a", "b", "c"])[codes], "h": "u", "x": data["x"]})
    rows["y"] = np.random.default_rng(1).normal(codes + np.sin(codes * data["x"]))
    with warnings.catch_warnings(action="ignore", category=lf.BoundaryWarning):
        fit = lf.fit(f"y ~ x + {term}", rows)
    for new in (rows[:2], rows[:3]):
        new.to_csv(tmp_path / "new.csv", sep=";", index=False)
        assert_allclose(fit.predict(tmp_path / "new.csv"), fit.predict(new))
