import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

import linkfit as lf


@pytest.fixture(scope="module")
def scans():
    return lf.datasets.load("ultrasound")


def test_with_many_studies_the_posterior_is_near_the_fit(scans):
    posterior, fit = lf.diagnostic_meta(scans, seed=1), lf.diagnostic_meta(scans, method="ml")
    assert_allclose(posterior.accuracy()["estimate"], fit.accuracy()["estimate"], rtol=0.06)
    limits = posterior.spread_intervals(0.6)
    assert ((limits["lower"] < fit.varcomp) & (fit.varcomp < limits["upper"])).all()


def test_calling_the_healthy_diseased_swaps_the_two_measures(scans):
    fit, turned = (
        lf.diagnostic_meta(scans, method="ml", **cells)
        for cells in ({}, {"tp": "tn", "tn": "tp", "fp": "fn", "fn": "fp"})
    )
    assert_allclose(turned.accuracy().iloc[[1, 0, 4]], fit.accuracy().iloc[[0, 1, 4]], rtol=1e-3)
    assert_allclose(
        1 / turned.accuracy().loc["lr_negative"], fit.accuracy().loc["lr_positive"].iloc[[0, 2, 1]], rtol=1e-3
    )


def test_each_study_has_exact_limits_and_none_where_it_had_nobody(scans):
    table = lf.diagnostic_meta(scans.assign(fp=[0, *scans["fp"][1:]], tn=[0, *scans["tn"][1:]]), method="ml").studies()
    assert_allclose(table.iloc[0, 1:3], scipy.stats.binomtest(325, 333).proportion_ci())
    assert table.iloc[0, 3:].isna().all()
    assert_allclose(table.iloc[1, 3:], [1, *scipy.stats.binomtest(29, 29).proportion_ci()])


def test_one_study_gets_its_own_accuracy(scans):
    fit = lf.diagnostic_meta(scans[:1], method="ml")
    assert_allclose(fit.accuracy()["estimate"][:2], [325 / 333, 483 / 505])
    assert fit.varcomp.empty


@pytest.mark.parametrize(("value", "words"), [(-1, "negative"), (2.5, "whole counts"), (np.inf, "finite")])
def test_a_bad_cell_names_its_study(scans, value, words):
    with pytest.raises(lf.DataError, match=rf"{words}.*study 'Vogel et al\. 1987'"):
        lf.diagnostic_meta(scans.assign(fn=[8, value, *scans["fn"][2:]]), study="study")
