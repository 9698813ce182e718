"""One thing has one name everywhere, and a name from elsewhere is never taken for something else."""

import numpy as np
import pytest
from families_and_links import CASES

import linkfit as lf

COUNTS = CASES["zero_inflated-negbin"].simulate(group_sd=0.5)


def test_the_command_lines_names_of_zero_models_work_in_python():
    assert lf.fit("y ~ x", COUNTS, "hurdle_negbin").aic == lf.fit("y ~ x", COUNTS, lf.Hurdle("negbin")).aic


def test_another_packages_name_of_a_family_gets_ours():
    with pytest.raises(lf.OptionError, match="Use family='negbin'"):
        lf.fit("y ~ x", COUNTS, "negative_binomial")


def test_a_bar_outside_parentheses_is_not_taken_for_a_group_term():
    with pytest.raises(lf.FormulaError, match="ambiguous"):
        lf.fit("y ~ x | g", COUNTS, "zero_inflated")


def test_a_posterior_has_the_names_that_a_fit_has():
    arguments = ("y ~ x + (1 | g)", COUNTS, "negbin")
    fit, posterior = lf.fit(*arguments), lf.sample(*arguments, seed=1)
    means = posterior.tidy()["mean"]
    assert posterior.aux == pytest.approx(means[list(fit.aux)].to_dict())
    assert posterior.varcomp.to_dict() == pytest.approx(means[fit.varcomp.index].to_dict())
    np.testing.assert_allclose(np.diag(posterior.vcov), posterior.se**2)
