"""Formulas give R's columns, and bad formulas and data get a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES
from numpy.testing import assert_allclose

import linkfit as lf

DATA = CASES["poisson-log"].simulate(group_sd=0.5).assign(h=["p", "q"] * 100, one=1.0)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("x:h", "Intercept x:h[p] x:h[q]"),
        ("h / x", "Intercept h[T.q] h[p]:x h[q]:x"),
        ("0 + x + h + f", "x h[p] h[q] f[T.b] f[T.c]"),
        ("(x + z + h) ^ 2 - x:z", "Intercept x z h[T.q] x:h[T.q] z:h[T.q]"),
        ("h + h:f", "Intercept h[T.q] h[p]:f[T.b] h[q]:f[T.b] h[p]:f[T.c] h[q]:f[T.c]"),
        (". - g - one - f", "Intercept x z h[T.q]"),
        ("C(h,reference='q') + poly(x,2)", "Intercept C(h,reference='q')[T.p] poly(x,2)[1] poly(x,2)[2]"),
    ],
)
def test_terms_expand_as_in_r(terms, names):
    assert list(lf.fit(f"y ~ {terms}", DATA).coef.index) == names.split()


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("(x || g)", ["sd(g: Intercept)", "sd(g: x)"]),
        ("(1 | f/g)", ["sd(f: Intercept)", "sd(f:g: Intercept)"]),
        ("(x | g)", ["sd(g: Intercept)", "sd(g: x)", "cor(g: Intercept, x)"]),
    ],
)
@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_group_level_terms_name_their_spreads(terms, names):
    assert list(lf.fit(f"y ~ {terms}", DATA).varcomp.index) == names


@pytest.mark.parametrize("term", ["poly(x, 3)", "bs(x, df=5)", "ns(x, df=4)", "scale(x)", "center(x):f"])
def test_new_rows_are_transformed_as_the_fitted_ones_were(term):
    fit = lf.fit(f"y ~ {term}", DATA)
    assert_allclose(fit.predict(DATA[:3]), fit.predict()[:3])


def test_ns_spans_the_natural_cubic_splines_with_knots_at_the_quantiles():
    curve = scipy.interpolate.CubicSpline(DATA["x"].quantile([0, 1 / 3, 2 / 3, 1]), [1, -2, 3, 0], bc_type="natural")
    assert_allclose(lf.fit("y ~ ns(x, df=3)", DATA.assign(y=curve(DATA["x"]))).residuals(), 0, atol=1e-9)


def test_cbind_may_name_its_columns():
    fit = lf.fit("cbind(sick = y, well = 50 - y) ~ x", DATA, "binomial")
    assert_allclose(fit.coef, lf.fit("cbind(y, 50 - y) ~ x", DATA, "binomial").coef)
    assert "'sick', against 'well'" in str(fit.summary())


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ onee", "Did you mean 'one'"),
        ("y ~ logg(x)", "Did you mean 'log'"),
        ("y ~ x +", "needs a name"),
        ("y ~ x^2", r"I\(x \^ 2\)"),
        ("y ~ __import__('os')", "no function"),
        ("y ~ cbind(a = x, b = z)", "as the outcome"),
        ("cbind(y) ~ x", "two columns"),
    ],
)
def test_a_bad_formula_is_explained(formula, words):
    with pytest.raises(lf.FormulaError, match=words):
        lf.fit(formula, DATA)


@pytest.mark.parametrize(
    ("column", "value", "formula", "options"),
    [
        ("y", -1, "y ~ x", {"family": "negbin"}),
        ("y", 0.5, "y ~ x", {"family": lf.Hurdle()}),
        ("y", 51, "cbind(y, 50 - y) ~ x", {"family": "betabinomial"}),
        ("x", np.inf, "y ~ x", {}),
        ("one", 0, "y ~ log(one)", {}),
        ("one", -1, "y ~ x", {"weights": "one"}),
        ("one", 1.5, "y ~ x", {"frequencies": "one"}),
        ("one", 0, "I(y + 1) ~ x", {"family": "poisson", "exposure": "one"}),
    ],
)
def test_a_bad_value_is_refused_by_column_and_row(column, value, formula, options):
    with pytest.raises(lf.DataError, match=f"{column}.*row 17"):
        lf.fit(formula, DATA.assign(**{column: np.where(DATA.index == 17, value, DATA[column])}), **options)


def test_an_unseen_level_is_refused_in_predict():
    with pytest.raises(lf.DataError, match="'d'"):
        lf.fit("y ~ f", DATA).predict({"f": ["a", "d"]})


def test_categories_need_an_order_and_a_limit_and_unused_ones_are_reported():
    with pytest.raises(lf.DataError, match="no stated order"):
        lf.fit("f ~ x", DATA, "ordinal")
    with pytest.raises(lf.DataError, match="max_categories"):
        lf.fit("y ~ 1", {"y": np.arange(201)}, "multinomial")
    fit = lf.fit("f ~ x", DATA.assign(f=pd.Categorical(DATA["f"], list("cdba"), ordered=True)), "ordinal")
    assert list(fit.coef.index) == ["c|b", "b|a", "x"]
    assert "dropped: 'd'" in str(fit.summary())


@pytest.mark.parametrize("other", ["x", "g"])
def test_a_factor_with_one_level_adds_nothing_to_an_interaction(other):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(size=12), "x": rng.normal(size=12), "g": list("abc") * 4, "sex": "F"})
    for formula in (f"y ~ sex * {other}", f"y ~ {other} * sex"):
        pd.testing.assert_series_equal(lf.fit(formula, data).coef, lf.fit(f"y ~ {other}", data).coef)
