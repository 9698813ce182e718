import numpy as np
import pandas as pd
import pytest

import linkfit as lf


@pytest.mark.parametrize("options", [{}, {"frequencies": "times"}, {"cluster": "person"}])
def test_choices_among_one_factor_match_the_pass_for_any_design(options):
    """An offset of zeros changes nothing but the pass. The rows are shuffled, and a set may repeat a level."""
    rng, choice = np.random.default_rng(0), np.repeat(np.arange(80), 4)
    data = {"choice": choice, "brand": rng.choice([*"abcde"], 320), "y": np.tile([1, 0, 0, 0], 80), "zero": 0.0}
    data = pd.DataFrame(data).assign(times=1 + choice % 3, person=choice % 20).sample(frac=1, random_state=0)
    quick, general = (
        lf.fit(f"y ~ brand + strata(choice){offset}", data, "binomial", **options) for offset in ("", " + offset(zero)")
    )
    pd.testing.assert_frame_equal(quick.tidy(), general.tidy())
    assert quick.loglik == pytest.approx(general.loglik)
