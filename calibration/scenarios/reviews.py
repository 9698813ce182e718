"""Meta-analyses, networks and test accuracy."""

from functools import partial

import numpy as np
from scipy.special import expit

import linkfit as lf
from calibration.scenario import Scenario, Trial, of_coefficients, rejects

MEAN, SPREAD = -0.3, 0.3
ARMS = {"control": ("control", "total"), "treated": ("treated", "total")}
SHORT_RUN = {"chains": 1, "draws": 500, "target_accept": 0.85}  # a stated rate is not raised for a second run


def misses(limits, truth):
    return (truth < limits["lower"]) | (truth > limits["upper"])


def effects(rng, studies, shared=0.0):
    """Estimates whose errors are about as large as the spread, so that I² is near a half."""
    se = rng.uniform(0.15, 0.5, studies)
    return {"y": rng.normal(MEAN + shared + SPREAD * rng.normal(size=studies), se), "se": se}


def trials(rng, studies, spread):
    total, level = rng.integers(50, 400, studies), rng.normal(-1.5, 0.5, studies)
    effect = rng.normal(MEAN, spread, studies)
    control, treated = (rng.binomial(total, expit(level + side * effect)) for side in (-0.5, 0.5))
    return {"control": control, "treated": treated, "total": total}


def normal(method, studies, rng):
    fit = lf.meta_analysis(effects(rng, studies), estimate="y", se="se", method=method)
    found = fit.heterogeneity()
    alarms = {"τ²": not found["tau2_lower"] <= SPREAD**2 <= found["tau2_upper"]}
    alarms["prediction interval"] = misses(fit.prediction_interval(), rng.normal(MEAN, SPREAD, 20))
    return of_coefficients(fit, {"mean_effect": MEAN}, **alarms)


def moderated(studies, rng):
    columns = dict(zip("abc", rng.normal(size=(3, studies)), strict=True))
    fit = lf.meta_analysis(
        effects(rng, studies) | columns, estimate="y", se="se", moderators="a + b + c", method="reml"
    )
    return of_coefficients(fit, {"mean_effect": MEAN} | {f"mean_effect:{name}": 0.0 for name in columns})


def common(rng):
    total, level = rng.integers(50, 400, 15), rng.normal(-4, 0.5, 15)
    control, treated = (rng.binomial(total, expit(level + side * MEAN)) for side in (-0.5, 0.5))
    fit = lf.meta_analysis({"control": control, "treated": treated, "total": total}, **ARMS, method="mh")
    return of_coefficients(fit, {"mean_effect": MEAN})


def small_studies(rng):
    fit = lf.meta_analysis(effects(rng, 20), estimate="y", se="se", method="reml")
    return Trial({"Egger's test": rejects(fit.egger()["pvalue"])})


def exact(method, studies, spread, rng):
    options = {"seed": rng, **SHORT_RUN} if method == "bayes" else {}
    result = lf.meta_analysis(trials(rng, studies, spread), **ARMS, method=method, **options)
    return Trial({"coefficients": misses(result.confint().loc["mean_effect"], MEAN)})


def three_levels(clusters, rng):
    codes = np.repeat(np.arange(clusters), 4)
    data = effects(rng, len(codes), SPREAD * rng.normal(size=clusters)[codes]) | {"g": codes}
    return of_coefficients(
        lf.meta_analysis(data, estimate="y", se="se", cluster="g", method="reml"), {"mean_effect": MEAN}
    )


def network(method, studies, rng):
    """Two of four treatments in each study, with every pair as likely."""
    first = np.arange(studies) % 4
    treatment = np.column_stack([first, (first + 1 + np.arange(studies) // 4 % 3) % 4])
    value = rng.normal(-1.5, 0.5, (studies, 1)) + rng.normal(MEAN * treatment, SPREAD / np.sqrt(2))
    total = rng.integers(50, 400, studies).repeat(2)
    arms = {"study": np.arange(studies).repeat(2), "treatment": treatment.ravel(), "total": total}
    arms["events"] = rng.binomial(total, expit(value.ravel()))
    options = {"seed": rng, **SHORT_RUN} if method == "bayes" else {}
    result = lf.network_meta(arms, "study", "treatment", ("events", "total"), 0, method=method, **options)
    return Trial({"coefficients": misses(result.confint().iloc[:3], MEAN * np.arange(1, 4)).to_numpy()})


def accuracy(method, studies, rng):
    sizes, means = rng.integers(20, 150, (2, studies)), np.array([1.2, 2.2])
    logits = rng.multivariate_normal(means, [[0.5, -0.2], [-0.2, 0.5]], studies).T
    tp, tn = rng.binomial(sizes, expit(logits))
    options = {"seed": rng, **SHORT_RUN} if method == "bayes" else {}
    result = lf.diagnostic_meta(
        {"tp": tp, "fn": sizes[0] - tp, "tn": tn, "fp": sizes[1] - tn}, method=method, **options
    )
    return Trial({"coefficients": misses(result.confint(), means).to_numpy()})


def subgroups(studies, rng):
    data = effects(rng, studies) | {"g": np.arange(studies) % 2}
    fit = lf.meta_analysis(data, estimate="y", se="se", method="reml", subgroup="g")
    return Trial({"test between subgroups": rejects(fit.subgroup_test()["pvalue"])})


SCENARIOS = [
    Scenario("REML, 5 studies", partial(normal, "reml", 5), 800, too_small=["prediction interval"]),
    Scenario("DerSimonian and Laird, 5 studies", partial(normal, "dl", 5), 1500, too_small=["prediction interval"]),
    Scenario("REML, 60 studies", partial(normal, "reml", 60), 600),
    Scenario("REML, 25 studies and 3 moderators", partial(moderated, 25), 400, quick=400),
    Scenario("Mantel and Haenszel, 15 trials of rare events", common, 600),
    Scenario("small studies, 20 in all", small_studies, 600),
    Scenario("2 subgroups of 20 studies", partial(subgroups, 40), 400),
    Scenario("three levels, 25 clusters", partial(three_levels, 25), 500),
    Scenario(
        "exact posterior, 5 trials, spread 0.6", partial(exact, "bayes", 5, 0.6), 300, conservative=["coefficients"]
    ),
    Scenario("exact fit, 40 trials", partial(exact, "ml", 40, SPREAD), 200),
    Scenario("network by REML, 28 trials", partial(network, "reml", 28), 250),
    Scenario("network's posterior, 8 trials", partial(network, "bayes", 8), 120, conservative=["coefficients"]),
    Scenario("posterior of accuracy, 5 studies", partial(accuracy, "bayes", 5), 150, conservative=["coefficients"]),
    Scenario("accuracy by ML, 40 studies", partial(accuracy, "ml", 40), 120),
]
