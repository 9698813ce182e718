import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

import linkfit as lf

ARMS = {"control": ("control_deaths", "control_total"), "treated": ("treated_deaths", "treated_total")}


@pytest.fixture(scope="module")
def trials():
    return lf.datasets.load("betablockers")


@pytest.fixture(scope="module")
def effects(trials):
    return lf.meta_analysis(trials, **ARMS, model="normal", method="reml").studies()


@pytest.mark.parametrize("studies", [2, 3])
@pytest.mark.parametrize("model", ["bivariate", "normal"])
def test_default_priors_work_for_few_studies(trials, model, studies):
    assert lf.meta_analysis(trials.head(studies), **ARMS, model=model, seed=1).converged


def test_a_study_with_no_events_does_not_make_flat_priors_proper(trials):
    few = trials.head(4).copy()
    few.loc[0, ["control_deaths", "treated_deaths"]] = 0
    with pytest.raises(lf.FitError, match="improper"):
        lf.meta_analysis(few, **ARMS, priors="flat")


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_the_normal_fit_maximises_its_likelihood(effects, method):
    y, variances = effects["raw"].to_numpy(), effects["raw_se"].to_numpy() ** 2

    def deviance(sd):
        w = 1 / (variances + sd**2)
        return w @ (y - np.average(y, weights=w)) ** 2 - np.log(w).sum() + (method == "reml") * np.log(w.sum())

    sd = scipy.optimize.minimize_scalar(deviance, bounds=(0, 1), options={"xatol": 1e-9}).x
    fit = lf.meta_analysis(effects, estimate="raw", se="raw_se", method=method)
    assert fit.varcomp["sd_effect"] == pytest.approx(sd, rel=1e-4)
    assert fit.coef["mean_effect"] == pytest.approx(np.average(y, weights=1 / (variances + sd**2)), rel=1e-5)


def test_ready_made_effects_may_be_in_any_units(effects):
    plain, scaled = (
        lf.meta_analysis(effects * unit, estimate="raw", se="raw_se", seed=1).tidy()["q50"] for unit in (1, 1e4)
    )
    assert_allclose(scaled[["mean_effect", "sd_effect"]], 1e4 * plain[["mean_effect", "sd_effect"]], rtol=0.08)
    assert scaled["I2"] == pytest.approx(plain["I2"], abs=0.03)


def test_a_moderator_is_recovered_and_enters_each_study_effect():
    rng = np.random.default_rng(1)
    dose, level = rng.uniform(0, 2, 40), rng.normal(-1, 0.5, 40)
    effect = 0.2 - 0.6 * dose + rng.normal(0, 0.1, 40)
    control, treated = (rng.binomial(800, scipy.special.expit(level + side * effect)) for side in (-0.5, 0.5))
    data = {"c": control, "t": treated, "n": np.full(40, 800), "dose": dose}
    posterior = lf.meta_analysis(data, ("c", "n"), ("t", "n"), moderators="dose", seed=1)
    assert abs(posterior.coef["mean_effect:dose"] + 0.6) < 3 * posterior.se["mean_effect:dose"] < 0.2
    assert_allclose(posterior.studies()["estimate"], effect, atol=0.25)
    assert posterior.predict({"dose": [1.0]}).iloc[0] == pytest.approx(-0.4, abs=0.08)


def test_the_summary_tells_of_corrected_and_missing_studies(trials):
    data = trials.astype({"treated_total": float})
    data.loc[0, "control_deaths"], data.loc[1, "treated_total"] = 0, np.nan
    posterior = lf.meta_analysis(data, **ARMS, study="study", model="normal", seed=1)
    assert posterior.n_dropped == 1
    assert "effect[2]" not in posterior.draws
    assert "0.5 was added to the four cells of 1 study" in posterior.summary()


def test_benefit_and_odds_ratios_come_from_the_draws(trials):
    posterior = lf.meta_analysis(trials, **ARMS, seed=1)
    new = posterior.draws["new_effect"]
    assert posterior.probability_of_benefit()["new_effect"] == (new < 0).mean()
    assert posterior.odds_ratios().loc["new_effect", "estimate"] == pytest.approx(np.exp(np.median(new)))


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [("control_deaths", 999, "cannot exceed"), ("treated_deaths", -1, "negative"), ("study", 1, "occurs again")],
)
def test_a_bad_study_is_named(trials, column, value, words):
    data = trials.copy()
    data.loc[2, column] = value
    with pytest.raises(lf.DataError, match=f"{words}.*row 2"):
        lf.meta_analysis(data, **ARMS, study="study")


def test_a_meta_analysis_speaks_of_studies_and_not_of_its_inner_model(trials):
    fit = lf.meta_analysis(trials, **ARMS, method="ml")
    assert repr(fit) == "<MetaFit of 22 studies, bivariate model>"
    with pytest.raises(lf.FitError, match="no log score"):
        fit.log_score(trials)
    for option in ("type", "groups"):
        with pytest.raises(lf.OptionError, match="bogus"):
            fit.predict(trials, **{option: "bogus"})


def test_a_summary_claims_no_certainty(effects):
    posterior = lf.meta_analysis(effects.assign(raw=effects["raw"] - 1), estimate="raw", se="raw_se", seed=1)
    assert posterior.probability_of_benefit()["mean_effect"] == 1
    assert "below 0: over 99.9% on average" in posterior.summary()
