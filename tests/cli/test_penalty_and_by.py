"""`linkfit fit --penalty` and `--by` give Python's numbers."""

import pytest
from numpy.testing import assert_allclose

import linkfit as lf

WELLS = "fit 'switch ~ .' wells.csv --family binomial"
DEATHS = "fit 'Deaths ~ Sex' vadeaths.csv --family poisson --exposure Population --by Age"


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--penalty ridge --strength 0.1 --no-standardize", {"strength": 0.1, "l1_ratio": 0, "standardize": False}),
        ("--penalty lasso --strength 0.1 0.01 --folds 3 --seed 4", {"strength": [0.1, 0.01], "folds": 3, "seed": 4}),
        (
            "--penalty elastic_net --l1-ratio 0.3 --strength 0.05 --free arsenic",
            {"strength": 0.05, "l1_ratio": 0.3, "free": "arsenic"},
        ),
    ],
)
def test_a_penalized_fit(shell, flags, options):
    fit = lf.fit("switch ~ .", lf.datasets.load("wells"), "binomial", penalty=lf.ElasticNet(**options))
    printed = shell.json(f"{WELLS} {flags} --save model.lf")
    assert_allclose([row["estimate"] for row in printed["coefficients"]], fit.coef)
    assert {row["pvalue"] for row in printed["coefficients"]} == {None}
    assert (printed["strength"], len(printed["path"])) == (fit.strength, len(fit.path))
    assert "cv_deviance" in shell.output(f"{WELLS} {flags} --path")
    assert len(shell.output("predict model.lf wells.csv").splitlines()) == fit.nobs + 1


def test_a_fit_for_each_level(shell):
    table = lf.fit_each("Deaths ~ Sex", lf.datasets.load("vadeaths"), "poisson", by="Age", exposure="Population").tidy()
    printed = shell.json(DEATHS)
    assert [(row["level"], row["term"]) for row in printed["coefficients"]] == table.index.tolist()
    assert_allclose([row["qvalue"] for row in printed["coefficients"]], table["qvalue"])
    assert [level["nobs"] for level in printed["levels"]] == [4] * 5
    assert shell.output(DEATHS).count(" / Sex[T.") == 5


@pytest.mark.parametrize(
    ("line", "words"),
    [(f"{WELLS} --strength 1", "--penalty"), (f"{DEATHS} --plot m.png", "--by"), (f"{DEATHS} --penalty lasso", "--by")],
)
def test_flags_that_do_not_go_together(shell, line, words):
    assert words in shell.error(line)


def test_the_levels_fits_are_saved_and_predict(shell):
    printed = shell.output(f"{DEATHS} --save m.lf")
    assert shell.output("summary m.lf") == printed
    predictions = shell.output("predict m.lf vadeaths.csv").split()[1:]
    assert_allclose(list(map(float, predictions)), lf.load("m.lf").predict("vadeaths.csv"))
    assert "one for each 'Age'" in shell.error("means m.lf")
