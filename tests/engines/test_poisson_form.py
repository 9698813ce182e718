"""method="poisson" gives the direct fit's numbers, so only its mechanism can tell the two apart."""

import pytest
from families_and_links import CASES
from numpy.testing import assert_allclose

from linkfit.engines.single_level import poisson_form


@pytest.mark.parametrize("case", [CASES["multinomial-logit"], CASES["multinomial-logit-counts"]], ids=str)
def test_the_estimates_come_from_a_poisson_regression_with_an_intercept_for_each_row(monkeypatch, case):
    data, maximize, solved = case.simulate(rows=90), poisson_form.maximize, []
    direct = case.fit(data)

    def moved(problem):
        """The long table's maximum, moved so that it can be recognised in the fit."""
        found = maximize(problem)
        found.parameters[: len(found.parameters) - len(data)] += 0.125
        solved.append((problem.family.name, int(found.search.free.sum())))
        return found

    monkeypatch.setattr(poisson_form, "maximize", moved)
    fit = case.fit(data, method="poisson")
    assert solved == [("poisson", len(direct.coef) + len(data))]
    assert_allclose(fit.coef, direct.coef + 0.125, atol=1e-7)
