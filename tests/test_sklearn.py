import importlib
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import linkfit as lf
from linkfit.sklearn import Classifier, Regressor


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # older releases of scikit-learn lack its successor
def test_weighted_arrays_agree_with_scikit_learns_own_models():
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(300, 2)), rng.uniform(0.5, 2, 300)
    y = rng.poisson(np.exp(0.4 * X[:, 0]))
    ours, theirs = Regressor(family="poisson"), PoissonRegressor(alpha=0, tol=1e-10)
    assert_allclose(ours.fit(X, y, weights).predict(X), theirs.fit(X, y, weights).predict(X), rtol=1e-5)
    for labels in (y > 0, np.array(["none", "one", "more"])[np.minimum(y, 2)]):
        ours, theirs = (each.fit(X, labels, weights) for each in (Classifier(), LogisticRegression(C=1e12, tol=1e-10)))
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
        assert list(ours.predict(X)) == list(theirs.predict(X))


@pytest.fixture(scope="module")
def wells():
    return lf.datasets.load("wells")


@pytest.fixture(scope="module")
def rates():
    return lf.fit("Deaths ~ Age + Region + Sex", lf.datasets.load("vadeaths"), "poisson", exposure="Population")


def test_a_pipeline_cross_validates_to_the_held_out_log_score(wells):
    X, folds = wells[["dist", "arsenic"]], KFold(3, shuffle=True, random_state=1)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), Classifier("dist * arsenic"))
    expected = [
        lf.fit("switch ~ dist * arsenic", wells.iloc[train], "binomial").log_score(wells.iloc[test])
        for train, test in folds.split(X)
    ]
    assert_allclose(cross_val_score(pipeline, X, wells["switch"], cv=folds, scoring="neg_log_loss"), expected)


def test_probabilities_follow_the_classes_whatever_the_models_order():
    data = lf.datasets.load("gradschool")
    family = lf.Ordinal(order=["unlikely", "somewhat likely", "very likely"])
    model = Classifier(family=family).fit(data[["gpa"]], data["apply"])
    assert_allclose(model.predict_proba(data[["gpa"]]), lf.fit("apply ~ gpa", data, family).predict()[model.classes_])


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
def test_frames_keep_their_factors_and_any_column_called_y(rates, convert):
    data = lf.datasets.load("vadeaths")
    X = convert(data[["Age", "Region", "Sex", "Population"]].rename(columns={"Sex": "y"}))
    model = Regressor(family="poisson", exposure="Population").fit(X, data["Deaths"])
    assert_allclose(model.predict(X), rates.predict())
    assert X.shape[1] == 4


def test_a_missing_predictor_gets_the_commonest_class_with_a_warning(wells):
    model = Classifier().fit(wells[["dist"]], wells["switch"])
    with pytest.warns(lf.LinkfitWarning, match="first at position 1"):
        predicted = model.predict(wells[["dist"]].head(2).assign(dist=[1.0, np.nan]))
    assert predicted[1] == wells["switch"].mode()[0]


def test_without_scikit_learn_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "linkfit.sklearn")
    with pytest.raises(ImportError, match=r"pip install 'linkfit\[sklearn\]'"):
        importlib.import_module("linkfit.sklearn")


@pytest.mark.parametrize("estimator", [Regressor(), Classifier()], ids=str)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks_pass(estimator):
    assert [each["check_name"] for each in check_estimator(estimator, on_fail=None) if each["status"] == "failed"] == []
