"""PyMC models, compiled off the clock and sampled by nutpie: four chains of 1,000 draws, with its default warm-up."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.clock import Clock
from benchmarks.job import Answer, Case, Contender


def correlated_pair(spreads: Any, correlation: Any, size: int) -> tuple[Any, Any]:
    """Bivariate normal effects, non-centred."""
    import pymc as pm

    z = pm.Normal("z", shape=(2, size))
    return spreads[0] * z[0], spreads[1] * (correlation * z[0] + pm.math.sqrt(1 - correlation**2) * z[1])


def regression(case: Case) -> dict[str, list[str]]:
    """Declare the model in the open PyMC context, and return our names for the elements of each variable."""
    import pymc as pm

    model, frame, y = case.model, case.frame, case.frame["y"].to_numpy()
    names = {"intercept": ["Intercept"], "slopes": model.numeric}
    slopes = pm.Normal("slopes", 0, 2.5, shape=model.numbers)
    eta = pm.Normal("intercept", 0, 10) + pm.math.dot(frame[model.numeric].to_numpy(), slopes)
    for group in model.groups:
        codes, levels = frame[group].cat.codes.to_numpy(np.int64), len(frame[group].cat.categories)
        if not model.slope:
            eta += pm.HalfNormal(f"sd_{group}", 1) * pm.Normal(f"z_{group}", shape=levels)[codes]
            names[f"sd_{group}"] = [f"sd({group}: Intercept)"]
            continue
        # In two dimensions LKJ(2) is a Beta(2, 2) stretched over (-1, 1).
        correlation = pm.Deterministic("cor", 2 * pm.Beta("unit", 2, 2) - 1)
        level, slope = correlated_pair(pm.HalfNormal("sd", 1, shape=2), correlation, levels)
        eta += level[codes] + slope[codes] * frame["x1"].to_numpy()
        names |= {"sd": [f"sd({group}: Intercept)", f"sd({group}: x1)"], "cor": [f"cor({group}: Intercept, x1)"]}
    match model.family:
        case "gaussian":
            pm.Normal("y", eta, pm.Exponential("sigma", 1), observed=y)
        case "binomial":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        case "poisson":
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        case "negbin":
            pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=pm.Exponential("theta", 0.1), observed=y)
            names["theta"] = ["theta"]
    return names


def bivariate_trials(trials: pd.DataFrame) -> dict[str, list[str]]:
    """The meta-analysis, uniform on its means, variances and correlation."""
    import pymc as pm

    means, spreads = pm.Flat("means", shape=2), pm.HalfFlat("spreads", shape=2)
    pm.Potential("uniform_variances", pm.math.log(spreads).sum())
    # Each study's level is well measured, so it is centred; its effect is not, so it is non-centred.
    level = pm.Normal("level", means[0], spreads[0], shape=len(trials))
    correlation, z = pm.Uniform("correlation", -1, 1), pm.Normal("z", shape=len(trials))
    standard = correlation * (level - means[0]) / spreads[0] + pm.math.sqrt(1 - correlation**2) * z
    effect = means[1] + spreads[1] * standard
    for arm, side in {"control": -0.5, "treated": 0.5}.items():
        total, deaths = trials[f"{arm}_total"].to_numpy(), trials[f"{arm}_deaths"].to_numpy()
        pm.Binomial(arm, total, logit_p=level + side * effect, observed=deaths)
    return {
        "means": ["mean_level", "mean_effect"],
        "spreads": ["sd_level", "sd_effect"],
        "correlation": ["correlation"],
    }


def compile_sampler(declare: Callable[[], dict[str, list[str]]]) -> tuple[Callable[[], Any], Any, dict[str, list[str]]]:
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        names = declare()
    compiled = nutpie.compile_pymc_model(model)
    return lambda: nutpie.sample(compiled, chains=4, draws=1000, seed=1, progress_bar=False), model, names


def summary(trace: Any, names: dict[str, list[str]]) -> pd.DataFrame:
    import arviz as az

    table = az.summary(trace, var_names=list(names), round_to="none")
    return table.set_axis([name for elements in names.values() for name in elements])


def sampling(declare: Callable[[Case], dict[str, list[str]]]) -> Contender:
    def run(case: Case, clock: Clock) -> Answer:
        draw, _, names = compile_sampler(lambda: declare(case))
        return Answer.of_posterior(summary(clock(draw), names))

    return Contender("nutpie", run)


sample = sampling(regression)
meta_analysis = sampling(lambda case: bivariate_trials(case.frame))

META_ANALYSIS_SCRIPT = """
import sys, pandas as pd
from benchmarks.contenders.nutpie import bivariate_trials, compile_sampler, summary
draw, _, names = compile_sampler(lambda: bivariate_trials(pd.read_csv(sys.argv[1])))
print(summary(draw(), names)[["mean", "sd"]].to_csv())
"""


def leave_one_out(case: Case, clock: Clock) -> Answer:
    import arviz as az
    import pymc as pm

    draw, model, _ = compile_sampler(lambda: regression(case))
    trace = draw()
    found = clock(
        lambda copy: az.loo(pm.compute_log_likelihood(copy, model=model, progressbar=False)), fresh=trace.copy
    )
    return Answer.of(["elpd"], [found.elpd_loo], [found.se])


loo = Contender("PyMC with ArviZ", leave_one_out)
