import json
from pathlib import Path

import numpy as np
import pytest
from saved_results import KINDS, telling_numbers

import linkfit as lf

FOLDER = Path(__file__).parent / "version_1"


@pytest.mark.filterwarnings("ignore:The predictions for:linkfit.SeparationWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_version_1_file_gives_the_numbers_that_it_gave_when_it_was_saved(kind):
    record, result = json.loads((FOLDER / f"{kind}.json").read_text()), lf.load(FOLDER / f"{kind}.lf")
    for name, values in telling_numbers(result, record["new"]).items():
        np.testing.assert_allclose(values, record["expected"][name], rtol=1e-8, atol=1e-12, err_msg=name)
    assert "Method: " in str(result.summary())
    if record["has_rows"]:
        assert len(result.residuals()) == result.nobs
