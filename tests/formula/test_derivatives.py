"""The symbolic derivatives of a formula's expressions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from linkfit.data.partitions import Whole
from linkfit.data.table import from_frame
from linkfit.formula.derivatives import slope_in
from linkfit.formula.evaluation import Evaluator, learn_states
from linkfit.formula.functions import ELEMENTWISE
from linkfit.formula.syntax import parse

X, Z = np.random.default_rng(0).uniform(0.1, 0.9, (2, 30))
ARGUMENTS = dict.fromkeys(("maximum", "minimum", "pmax", "pmin", "power"), "x, z * x ^ 2 + 0.3")
ARGUMENTS |= dict.fromkeys(("ifelse", "where"), "z > 0.5, x ^ 2, -x")
EXPRESSIONS = [f"{name}({ARGUMENTS.get(name, 'x * z')})" for name in ELEMENTWISE]
EXPRESSIONS += ["I(1 - x / z * x + 2 ^ x)", "I((7 * x) %% z)", "log(x, base=z + x + 1)", "I(x * (x > 0.5))"]
EXPRESSIONS += ["scale(log(x))", "poly(x, 4)", "poly(x, 3, raw=True)", "bs(x, df=5)", "ns(x * z, df=3)"]


def evaluator(node, x):
    fitted, table = (from_frame(pd.DataFrame({"x": each, "z": Z[: len(each)]}), ["x", "z"]) for each in (X, x))
    return Evaluator(table, learn_states([node], Whole(fitted), lambda _: None))


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_a_slope_is_the_limit_of_differences(text):
    (node,) = parse(text, sides=1)
    high, low = (evaluator(node, X + step).variable(node) for step in (1e-7, -1e-7))
    expected = (high - low) / 2e-7
    assert_allclose(slope_in("x", node, evaluator(node, X)) + 0 * expected, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "slope"),
    [("floor(x)", 0), ("ifelse(x >= 0, 1, 0)", 0), ("pmax(x, 0)", 0.5), ("ifelse(x > 0, log(x), 0)", 0)],
)
def test_a_row_on_a_step_or_a_kink_has_a_finite_slope(text, slope):
    (node,) = parse(text, sides=1)
    assert slope_in("x", node, evaluator(node, np.zeros(1))) == slope
