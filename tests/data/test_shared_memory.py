"""What the caller does to their arrays after a fit never changes its results."""

import numpy as np
import polars as pl
import pytest

import linkfit as lf
from linkfit.data import table

CHANGES = {
    "shuffled": np.random.default_rng(0).shuffle,
    "scaled": lambda x: np.multiply(x, 2, out=x),
    "one value": lambda x: x.put(1, 9),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_small_data_are_copied_and_a_change_to_large_data_is_refused(change, monkeypatch):
    rng = np.random.default_rng(1)
    x = rng.normal(size=2000)
    frame = pl.DataFrame({"x": x, "y": rng.poisson(np.exp(x / 2))})
    small, aic = lf.fit("y ~ x", frame, "poisson"), lf.fit("y ~ x", frame, "poisson").aic
    monkeypatch.setattr(table, "_COPIED_CELLS", 100)
    large = lf.fit("y ~ x", frame, "poisson")
    assert len(large.residuals()) == 2000
    change(x)
    assert small.aic == aic
    for later in (lambda: large.aic, large.predict, large.summary, large.residuals, large.marginal_effects):
        with pytest.raises(lf.DataError, match="'x' was changed in place"):
            later()
