"""Any formula on any small frame gives a right answer or a LinkfitError, and no warning but linkfit's own.

LINKFIT_FUZZ_EFFORT=50 runs fifty times as many examples.
"""

import os
import warnings
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from saved_results import assert_same, people

import linkfit as lf

EFFORT = int(os.environ.get("LINKFIT_FUZZ_EFFORT", 1))
PEOPLE = people(rows=40).rename(columns={"time": "odd name"}).assign(day=pd.date_range("2020-01-01", periods=40))


def seeded(examples):
    return settings(
        max_examples=examples * EFFORT,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing") / "model.lf"


@contextmanager
def only_linkfit_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.LinkfitWarning)
        yield


def fit_or_none(*arguments, **options):
    with only_linkfit_warnings(), suppress(lf.LinkfitError):
        return lf.fit(*arguments, **options)
    return None


def assert_usable(fit, path):
    """A fit that was given summarizes, predicts, and comes back from a file unchanged."""
    with only_linkfit_warnings():
        summary, predictions = str(fit.summary()), fit.predict(interval="confidence")
        loaded = lf.load(fit.save(path, data=True))
        assert str(loaded.summary()) == summary
        assert_same(loaded.predict(interval="confidence"), predictions, 1e-9)


# Formulas

NAMES = ["x", "kind", "place", "year", "`odd name`", "twice", "event", "day"]
LITERALS = ["0", "1", "2", "3", "0.5", "1e308", "TRUE", "'b'", ".", "[2, 3]", "[]", "pi"]
UNARY = "log exp sqrt I C scale center offset days logit round ns bs poly c cbind"
OPERATORS = "+ + + - * : / ^ | || == < & %in% %%"
CALLS = "poly({},{}) bs({},df={}) ns({},knots={}) C({},{}) log({},{}) round({},{}) pmax({},{}) ability({},{})"


def _combined(parts):
    return st.one_of(
        st.builds("{}({})".format, st.sampled_from(UNARY.split()), parts),
        st.builds("{} {} {}".format, parts, st.sampled_from(OPERATORS.split()), parts),
        st.builds("({} {} {})".format, parts, st.sampled_from(OPERATORS.split()), parts),
        st.builds(str.format, st.sampled_from(CALLS.split()), parts, st.sampled_from(LITERALS) | parts),
        st.builds("{}{}".format, st.sampled_from("-!"), parts),
    )


expressions = st.recursive(st.sampled_from(NAMES * 3 + LITERALS), _combined, max_leaves=5)
tokens = st.sampled_from([*NAMES, *LITERALS, *UNARY.split(), *OPERATORS.split(), *"()[],=~`'\n"]) | st.text(max_size=2)


@seeded(300)
@given(st.sampled_from(["amount"] * 5) | expressions, expressions | st.lists(tokens, max_size=8).map(" ".join))
def test_any_formula_gives_a_usable_fit_or_a_linkfit_error(path, outcome, predictors):
    if fit := fit_or_none(f"{outcome} ~ {predictors}", PEOPLE):
        assert_usable(fit, path)


DUMMIES = pd.get_dummies(PEOPLE["kind"]).to_numpy(float)
X, YEAR = (PEOPLE[[name]].to_numpy(float) for name in ("x", "year"))
# The columns that each term spans, when its margins and an intercept are in the model.
SPANS = {
    "x": X,
    "twice": 2 * X,
    "log(x)": np.log(X),
    "poly(year, 2)": np.hstack([YEAR, YEAR**2]),
    "scale(year)": YEAR,
    "I(x > 2)": 1.0 * (X > 2),
    "kind": DUMMIES,
    "kind:x": DUMMIES * X,
    "kind * year": np.hstack([DUMMIES, DUMMIES * YEAR]),
    "kind / log(x)": np.hstack([DUMMIES, DUMMIES * np.log(X)]),
    "(x + year) ^ 2": np.hstack([X, YEAR, X * YEAR]),
    "C(place)": np.eye(8)[PEOPLE["place"]],
}


@seeded(60)
@given(st.lists(st.sampled_from(list(SPANS)), min_size=1, max_size=5))
def test_a_formula_gives_the_least_squares_fit_of_the_columns_that_it_spans(terms):
    present = PEOPLE["x"].notna().to_numpy()
    matrix = np.hstack([np.ones_like(X), *(SPANS[term] for term in terms)])[present]
    coefficients, _, rank, _ = np.linalg.lstsq(matrix, PEOPLE["amount"][present])
    fit = lf.fit(f"amount ~ {' + '.join(terms)}", PEOPLE[present])
    np.testing.assert_allclose(fit.predict(), matrix @ coefficients, atol=1e-8)
    assert fit.df_resid == present.sum() - rank


# Frames

SMALL = st.sampled_from([0.0, 1.0, 2.0, 3.0, 7.0])
AWKWARD = SMALL | SMALL | st.sampled_from([np.nan, np.inf, -1.0, 0.5, 1e-9, 1e9, 1e300])
LABELS = st.sampled_from(["a", "a", "b", "b", "c", None])
FAMILIES = "gaussian student_t gamma tweedie poisson quasipoisson negbin binomial ordinal multinomial"
families = st.sampled_from([*FAMILIES.split(), lf.ZeroInflated("poisson"), lf.Hurdle("poisson", zero="x")])


@st.composite
def frames(draw, outcomes, numbers, least=0):
    rows = draw(st.integers(least, 9))
    columns = {"y": draw(outcomes), "x": draw(numbers), "w": draw(numbers), "f": LABELS}
    return pd.DataFrame({name: draw(st.lists(of, min_size=rows, max_size=rows)) for name, of in columns.items()})


any_numbers = st.sampled_from([SMALL, SMALL, AWKWARD])
any_outcomes = st.sampled_from([SMALL, SMALL, AWKWARD, LABELS, st.booleans(), st.integers(1, 3)])


@seeded(150)
@given(
    frames(any_outcomes, any_numbers),
    st.sampled_from(["1", "0", "x", "f", "x * f", "0 + x + w", "log(x)", "poly(x, 2)", "(1 | f)", "x + (x | f)"]),
    families,
    st.sampled_from(
        [{}, {}, {"weights": "w"}, {"frequencies": "w"}, {"exposure": "w"}, {"cluster": "f"}, {"cov": "HC3"}]
    ),
)
def test_any_small_frame_gives_a_usable_fit_or_a_linkfit_error(path, data, predictors, family, options):
    if fit := fit_or_none(f"y ~ {predictors}", data, family, **options):
        assert_usable(fit, path)


@pytest.mark.filterwarnings("ignore::linkfit.SeparationWarning")
@seeded(100)
@given(
    frames(st.sampled_from([SMALL, st.sampled_from([0.0, 1.0])]), st.just(SMALL), least=2),
    st.sampled_from(["x", "x + w", "x + f"]),
    st.sampled_from(["gaussian", "poisson", "binomial"]),
)
def test_a_canonical_fit_of_a_small_frame_solves_its_score_equations(data, predictors, family):
    """They hold at the limit of a separated fit too."""
    data = data.dropna()
    if fit := fit_or_none(f"y ~ {predictors}", data, family):
        columns = pd.get_dummies(data[predictors.split(" + ")]).assign(intercept=1).to_numpy(float)
        np.testing.assert_allclose(columns.T @ (data["y"] - fit.predict()).to_numpy(), 0, atol=1e-6)


def test_frequencies_with_rounding_error_count_as_whole():
    data = pd.DataFrame({"y": [1.0, 2.0, 4.0], "n": [3 - 1e-9, 1.0, 1e-9]})
    fit = lf.fit("y ~ 1", data, frequencies="n")
    assert (fit.nobs, fit.df_resid, len(fit.residuals())) == (4, 3, 2)


def test_an_outcome_too_large_to_square_is_refused():
    with pytest.raises(lf.DataError, match="Rescale"):
        lf.fit("y ~ (1 | g)", {"y": [1e300, 0, 2, 1], "g": list("aabb")})


def test_a_transform_cannot_be_an_option():
    with pytest.raises(lf.FormulaError, match="fixed value"):
        lf.fit("amount ~ ns(x, knots=center(3))", PEOPLE)


def test_an_infinite_frequency_is_named_though_a_spline_reads_it_first():
    with pytest.raises(lf.DataError, match="'n' must be a finite number"):
        lf.fit("y ~ ns(x, 2)", {"y": [1, 3, 2, 5], "x": [0, 1, 2, 7], "n": [2, 1, 1, np.inf]}, frequencies="n")


def test_a_hurdle_whose_positive_counts_are_all_1_simulates_0_and_1():
    fit = fit_or_none("y ~ 1", {"y": [0, 1, 0, 0, 1] * 40}, lf.Hurdle("poisson"))
    simulated = fit.simulate(20, seed=1).to_numpy()
    assert set(simulated.ravel()) == {0, 1} and simulated.mean() == pytest.approx(0.4, abs=0.03)


def test_effects_over_no_rows_are_refused():
    with pytest.raises(lf.DataError, match="No rows are left"):
        lf.fit("amount ~ x + kind", PEOPLE).marginal_effects(data=PEOPLE.assign(kind=None))


def test_a_perfect_fit_s_contrasts_and_comparisons_give_no_warning():
    fit = lf.fit("y ~ 1", {"y": [0.0, 0.0, 0.0]})
    assert fit.contrast("Intercept")["se"] == 0 and lf.compare(a=fit, b=fit)["aic"].eq(-np.inf).all()
