"""A penalized fit as its user meets it: the path, the folds, the summary, the plots and the file."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from families_and_links import CASES
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import linkfit as lf
from linkfit.shrinkage.cross_validation import divide


@pytest.fixture(scope="module")
def counts():
    return CASES["poisson-log"].simulate()


@pytest.fixture(scope="module")
def lasso(counts):
    return lf.fit("y ~ x + z + f + C(g)", counts, "poisson", penalty=lf.ElasticNet(free="f", folds=4))


def test_the_path_starts_where_the_first_coefficient_enters(lasso):
    path = lasso.path
    assert list(path) == ["strength", "nonzero", "cv_deviance", "cv_se"]
    assert path["nonzero"].tolist()[:2] == [0, 1]
    assert len(path) == 100
    assert_allclose(lasso.path_coef.loc[lasso.strength], lasso.coef)
    assert {"f[T.b]", "C(g)[0]"} < set(lasso.coef.index)


def test_it_finds_a_few_columns_among_more_than_there_are_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(80, 400))).add_prefix("x")
    data["y"] = data["x0"] - data["x1"] + data["x2"] + rng.normal(0, 0.5, 80)
    fit = lf.fit("y ~ .", data, penalty=lf.ElasticNet(folds=4))
    assert set(fit.coef.abs().nlargest(3).index) == {"x0", "x1", "x2"}
    assert (fit.coef != 0).sum() < 60
    assert not fit.aliased


def test_ridge_chooses_alike_in_any_units_of_the_outcome(counts):
    one, other = (
        lf.fit(f"I({unit} * y) ~ z + C(g) + x", counts, penalty=lf.ElasticNet(l1_ratio=0, folds=3)) for unit in (1, 1e6)
    )
    assert one.strength == pytest.approx(other.strength)
    assert one.path["strength"].iloc[0] > one.strength > one.path["strength"].iloc[-1]


def test_folds_keep_clusters_whole_share_out_rare_events_and_split_frequencies(counts):
    def folds_of(formula, family, data=counts, **options):
        return divide(
            lf.fit(formula, data, family, penalty=lf.ElasticNet(0.1), **options).problem, lf.ElasticNet(folds=4)
        )

    assert (pd.Series(folds_of("y ~ x", "poisson", cluster="g").codes).groupby(counts["g"]).nunique() == 1).all()
    rare = counts.assign(y=counts.index < 4)
    assert sorted(folds_of("y ~ x", "binomial", rare).codes[:4]) == [0, 1, 2, 3]
    split = folds_of("y ~ x", "poisson", counts[:3].assign(n=400), frequencies="n")
    assert np.bincount(split.rows, split.frequencies).tolist() == [400] * 3
    assert len(split.codes) == 12


def test_the_summary_says_what_was_kept_and_why_there_are_no_tests(lasso):
    text = " ".join(lasso.summary().split())
    assert f"{lasso.path.set_index('strength')['nonzero'][lasso.strength]} of the 14 penalized coefficients" in text
    assert "no standard errors" in text
    assert "by cross-validation in 4 folds" in text
    assert lasso.tidy()[["se", "pvalue", "lower", "upper"]].isna().all(axis=None)
    assert lasso.marginal_effects().loc["x"].notna().to_dict().items() >= {"estimate": True, "se": False}.items()


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.drop1(),
        lambda fit: fit.wald("x = 0"),
        lambda fit: fit.confint(method="profile"),
        lambda fit: fit.predict(interval="confidence"),
        lambda fit: fit.influence(),
        lambda fit: fit.overdispersion(),
        lambda fit: lf.anova(fit),
        lambda fit: lf.anova(fit, fit),
        lambda fit: lf.compare(fit, fit),
    ],
)
def test_no_test_is_given(lasso, ask):
    with pytest.raises(lf.LinkfitError, match=r"[Pp]enali[sz]ed"):
        ask(lasso)


@pytest.mark.parametrize("with_rows", [False, True])
@pytest.mark.parametrize("name", ["gaussian-identity", "negbin-log", "multinomial-logit"])
def test_a_saved_fit_is_the_same_fit(name, with_rows, tmp_path):
    data = CASES[name].simulate().assign(fold=np.arange(200) % 2)
    fit = CASES[name].fit(data, "x + z + f", penalty=lf.ElasticNet([0.1, 0.01], 0.5, free="z", folds="fold"))
    loaded = lf.load(fit.save(tmp_path / "model.lf", data=with_rows))
    assert (loaded.summary(), loaded.penalty, loaded.strength) == (fit.summary(), fit.penalty, fit.strength)
    assert_frame_equal(loaded.path_coef, fit.path_coef)
    assert_allclose(loaded.predict(data), fit.predict(data))
    if with_rows:
        assert_allclose(loaded.residuals(), fit.residuals())


def test_the_plots_and_the_report(lasso, tmp_path):
    pyplot.switch_backend("agg")
    coefficients, deviance = lasso.plot().axes
    assert coefficients.get_legend().get_texts()[0].get_text() == "x"
    assert_allclose(deviance.lines[0].get_ydata(), lasso.path["cv_deviance"])
    pyplot.close("all")
    page = lasso.report(tmp_path / "report.html").read_text()
    assert "The lasso kept" in page
    assert "nan" not in page.split("base64")[0].lower()


@pytest.mark.parametrize(
    ("formula", "penalty", "options", "words"),
    [
        ("y ~ x + (1 | g)", {}, {}, "without group-level terms"),
        ("y ~ x", {"free": "x"}, {}, "no term to penalize"),
        ("y ~ x", {"free": "xx"}, {}, "Did you mean 'x'"),
        ("y ~ x", {"l1_ratio": 2}, {}, "from 0 .ridge. to 1"),
        ("y ~ x", {"strength": -1}, {}, "at least 0"),
        ("y ~ x", {"folds": 1}, {}, "from 2 to"),
        ("y ~ x", {"folds": 20}, {"cluster": "g"}, "there are 12"),
        ("y ~ x", {"folds": "f"}, {"cluster": "g"}, "several folds"),
        ("y ~ x", {}, {"cov": "HC0"}, "no standard errors"),
        ("I(y > 2) ~ I(y + 0)", {"strength": 0}, {"family": "binomial"}, "separated"),
    ],
)
def test_what_cannot_be_done_is_refused(counts, formula, penalty, options, words):
    with pytest.raises(lf.LinkfitError, match=words):
        lf.fit(formula, counts, penalty=lf.ElasticNet(**penalty), **options)


def test_scikit_learn_agrees_and_can_search_over_penalties(counts):
    from sklearn import linear_model, model_selection

    from linkfit.sklearn import Classifier, Regressor

    x, y = counts[["x", "z", "g"]], counts["y"]
    ours = Regressor(penalty=lf.ElasticNet(0.2, 0.6, standardize=False)).fit(x, y)
    assert_allclose(ours.predict(x), linear_model.ElasticNet(0.2, l1_ratio=0.6, tol=1e-12).fit(x, y).predict(x))
    penalties = [lf.ElasticNet(5.0), lf.ElasticNet(0.01)]
    search = model_selection.GridSearchCV(Classifier(), {"penalty": penalties}, cv=2).fit(x, y > 2)
    assert search.best_params_ == {"penalty": penalties[1]}


def test_a_small_fit_loads_no_compiler():
    script = (
        "import sys, linkfit as lf; lf.fit('switch ~ .', lf.datasets.load('wells')[:99], 'binomial', "
        "penalty=lf.ElasticNet(0.01)); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
