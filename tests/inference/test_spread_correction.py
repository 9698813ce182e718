import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import linkfit as lf


def grouped(groups, size, spread, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    x = np.tile(np.arange(size, dtype=float), groups)
    effects = rng.normal(0, spread, (2, groups))[:, g]
    return pd.DataFrame({"g": g, "x": x, "y": effects[0] + rng.normal(size=len(g)), "slope": effects[1]})


def widths(fit, rows):
    band = fit.predict(rows, interval="confidence")
    return (band["upper"] - band["lower"]).to_numpy()


@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
@pytest.mark.parametrize("pulled_in", [0.0, 0.9], ids=["a positive spread", "a spread of 0"])
def test_a_balanced_layout_has_prasad_and_raos_term(pulled_in):
    groups, size = 8, 5
    data = grouped(groups, size, 1.0)
    fit = lf.fit("y ~ (1 | g)", data.assign(y=data["y"] - pulled_in * data.groupby("g")["y"].transform("mean")))
    assert (fit.varcomp.iloc[0] == 0) == bool(pulled_in)
    noise = fit.aux["sigma"] ** 2 / size
    total = noise + fit.varcomp.iloc[0] ** 2
    variance_of_share = 2 * (noise / total) ** 2 * (1 / (groups - 1) + 1 / (groups * (size - 1)))
    first = scipy.sparse.eye_array(1, groups, format="csr")
    found = fit.estimate.groups[0].correction.between(first, first)
    assert_allclose(found, 2 * variance_of_share * total * (1 - 1 / groups), rtol=0.02)


def test_the_doubt_cancels_from_the_average_of_like_groups():
    fit = lf.fit("y ~ x + (x | g)", grouped(10, 6, 1.0).eval("y = y + 0.3 * slope * x"))
    averages = scipy.sparse.csr_array(np.kron(np.eye(2), np.full(10, 0.1)))
    assert_allclose(fit.estimate.groups[0].correction.between(averages, averages), 0, atol=1e-12)


def test_intervals_survive_saving_and_a_change_of_a_slopes_origin_and_unit(tmp_path):
    data = grouped(10, 6, 1.0).eval("y = y + 0.3 * slope * x").drop(index=[0, 1, 9])
    fit, moved = lf.fit("y ~ x + (x | g)", data), data.eval("x = 2000 + 50 * x")
    assert_allclose(widths(lf.fit("y ~ x + (x | g)", moved), moved), widths(fit, data), rtol=1e-4)
    loaded = lf.load(fit.save(tmp_path / "model.lf"))
    assert_frame_equal(loaded.predict(data, interval="confidence"), fit.predict(interval="confidence"))


def test_a_new_group_keeps_the_interval_of_the_coefficients():
    fit = lf.fit("y ~ (1 | g)", grouped(8, 5, 1.0))
    assert_allclose(widths(fit, {"g": [99]}), np.ptp(fit.confint().loc["Intercept"].to_numpy()))
