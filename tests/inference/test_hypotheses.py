"""What may be compared or tested, how it may be written, and what a refusal advises."""

import numpy as np
import pandas as pd
import pytest

import linkfit as lf
from linkfit.engines.mcmc.assignment import assign_priors


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "k": rng.integers(0, 3, 200), "s": rng.binomial(20, 0.4, 200)})
    data["g"], data["h"], data["w"] = rng.choice(list("abc"), 200), rng.integers(0, 4, 200), rng.integers(1, 9, 200)
    return data.assign(f=20 - data["s"], z=1 * (data["k"] > 0), y=data["h"] + rng.normal(size=200))


def test_compare_refuses_other_outcomes_weights_and_trials(data):
    for first, second in [
        (lf.fit("k ~ x", data, "multinomial"), lf.fit("z ~ x", data, "binomial")),
        (lf.fit("s ~ x", data, "poisson"), lf.fit("s ~ x", data, "poisson", weights="w")),
        (lf.fit("cbind(s, f) ~ x", data, "binomial"), lf.fit("cbind(s, f + 100) ~ x", data, "binomial")),
    ]:
        for pair in ((first, second), (second, first)):
            with pytest.raises(lf.FitError, match="cannot be compared"):
                lf.compare(*pair)


def test_compare_accepts_the_same_outcome_coded_another_way(data):
    for first, second in [
        (lf.fit("k ~ x", data, "multinomial"), lf.fit("k ~ x", data, lf.Multinomial(reference=2))),
        (lf.fit("z ~ x", data, "binomial"), lf.fit("cbind(z, 1 - z) ~ x", data, "binomial")),
        (lf.fit("cbind(s, f) ~ x", data, "binomial"), lf.fit("cbind(f, s) ~ x", data, "binomial")),
    ]:
        assert lf.compare(first, second)["delta_aic"].max() < 1e-6


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_default_priors_are_those_of_the_repeated_rows(family, data):
    def priors(rows, **options):
        problem = lf.fit("s ~ x + g + (x | h)", rows, family, **options).problem
        return assign_priors(problem, problem.model.grouped(problem.rows.part), None).describe()

    data["w"] = np.where(data["x"] > 1, 20, 1)
    assert priors(data, frequencies="w") == priors(data.loc[data.index.repeat(data["w"])])


def test_names_that_differ_only_in_spaces_are_told_apart(data):
    fit = lf.fit("y ~ C(g)", data.assign(g=data["g"].map({"a": "A", "b": "New York", "c": "NewYork"})))
    for name in fit.coef.index[1:]:
        assert fit.contrast({name: 1})["estimate"] == fit.contrast(f"0 + {name} ")["estimate"] == fit.coef[name]
    with pytest.raises(lf.FormulaError, match="could be"):
        fit.contrast("C(g)[T.New  York]")


def test_a_crossed_grouping_is_the_same_in_either_order(data):
    small = lf.fit("y ~ (1 | g:h)", data)
    tests = [lf.anova(small, lf.fit(f"y ~ x + (1 | {group})", data)) for group in ("g:h", "h:g")]
    assert tests[0].statistic == pytest.approx(tests[1].statistic, abs=1e-6)


def test_weights_may_be_a_vector_or_matrix_and_a_name_a_pair(data):
    fit = lf.fit("y ~ x + g", data)
    assert fit.wald([0, 1, 0, 0]) == fit.wald("x = 0")
    assert fit.wald(np.eye(4)[2:]) == fit.wald(["g[T.b]", "g[T.c]"])
    assert list(lf.fit("g ~ x", data, "multinomial").confint(names=("b", "x")).index) == [("b", "x")]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda fit, data: fit.marginal_effects(at={"x": np.nan}),
        lambda fit, data: fit.marginal_effects(at=["x"]),
        lambda fit, data: fit.wald([0, 1, 0]),
        lambda fit, data: fit.contrast(1),
        lambda fit, data: fit.contrast({"x": "a"}),
        lambda fit, data: fit.check(largest=3),
        lambda fit, data: fit.save(None),
        lambda fit, data: lf.Ordinal(order=3),
        lambda fit, data: lf.fit("y ~ x", data, quadrature=9),
    ],
)
def test_a_misused_option_is_an_option_error(misuse, data):
    with pytest.raises(lf.OptionError):
        misuse(lf.fit("y ~ x", data), data)


@pytest.mark.parametrize("rows", [2, 4])
def test_an_exact_fit_has_no_spread_to_simulate_from(rows):
    fit = lf.fit("y ~ x", {"x": [0, 1, 0, 1][:rows], "y": [0, 2, 0, 2][:rows]})
    for action in (fit.simulate, fit.check, lambda: fit.residuals("quantile")):
        with pytest.raises(lf.FitError, match="exactly"):
            action()


def test_advice_suits_the_family(data):
    data["count"] = data["z"] * np.random.default_rng(0).negative_binomial(1, 0.05, 200)
    assert "lf.Hurdle('negbin')" in str(lf.fit("count ~ x", data, "hurdle").summary())
    with pytest.raises(lf.FitError, match="family='compound_poisson'"):
        lf.fit("count ~ x", data, "tweedie").simulate()
