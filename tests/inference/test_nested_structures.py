"""`lf.anova` sees when a covariance of a stated form is a special case of another penalty, or has one."""

import numpy as np
import pandas as pd
import pytest

import linkfit as lf
from linkfit.terms.penalty import Spread
from linkfit.terms.structured import StructuredPenalty

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")


class Alike(StructuredPenalty):
    """Independent effects with one spread."""

    function = "alike"

    def loadings(self, sd):
        return [[sd if row == column else 0 for column in self.effects] for row in self.effects]


class Linked(StructuredPenalty):
    """Two effects that are a common part plus and minus another."""

    function = "linked"

    @classmethod
    def declare(cls, label, effects):
        return Spread(f"sd({label}, sum)"), Spread(f"sd({label}, gap)")

    def loadings(self, common, gap):
        return [[common, gap], [common, -gap]]


@pytest.fixture(scope="module", params=[1, 1000])
def data(request):
    rng, g = np.random.default_rng(1), np.repeat(range(30), 10)
    columns, slopes = rng.normal(size=(300, 3)), rng.normal(size=(30, 3)) + rng.normal(size=(30, 1))
    y = (slopes[g] * columns).sum(axis=1) + rng.normal(size=300)
    return pd.DataFrame(columns * request.param, columns=list("xzw")).assign(g=g, y=y)


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [
        ("alike(0 + x + z | g)", "(0 + x + z || g)", 1),
        ("alike(0 + x + z | g)", "(x + z + w | g)", 9),
        ("alike(0 + x + z | g)", "linked(0 + x + z | g)", 1),
        ("alike(0 + x + z | g)", "w + alike(0 + z + x | g)", 1),
        ("linked(0 + x + z | g)", "(0 + x + z | g)", 1),
        ("(0 + I(x + z) | g)", "linked(0 + x + z | g)", 1),
    ],
)
def test_a_special_case_is_tested_by_likelihood_ratio(data, small, large, df):
    fits = [lf.fit(f"y ~ {terms}", data, method="ml") for terms in (small, large)]
    test = lf.anova(*fits)
    assert (test.statistic, test.df) == (pytest.approx(2 * (fits[1].loglik - fits[0].loglik)), df)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("linked(0 + x + z | g)", "(0 + x + z + w || g)"),
        ("alike(0 + x + z | g)", "w + alike(0 + x + z + w | g)"),
        ("(0 + x | g)", "linked(0 + x + z | g)"),
        ("(0 + x + z || g)", "w + linked(0 + x + z | g)"),
        ("alike(0 + x + z | g)", "(0 + x + w | g)"),
    ],
)
def test_any_other_pair_is_refused(data, small, large):
    with pytest.raises(lf.FitError, match="not a special case"):
        lf.anova(*(lf.fit(f"y ~ {terms}", data) for terms in (small, large)))
