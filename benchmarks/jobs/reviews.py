"""Meta-analyses: a review's refits, the three-level model, and a Bayesian network by effective draws."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.clock import Clock
from benchmarks.contenders import ours, reviews
from benchmarks.data import Model
from benchmarks.job import MONTE_CARLO, Answer, Case, Job

TREATMENTS = list("ABCDEFGH")


def effects(model: Model) -> pd.DataFrame:
    """Ten to a cluster, which matters only where the model has that group."""
    rng, study = np.random.default_rng(1), np.arange(model.rows)
    shared = 0.25 * rng.normal(size=model.rows)[study // 10] if model.groups else 0.0
    v = rng.uniform(0.01, 0.2, model.rows)
    y = rng.normal(0.2 + shared, np.sqrt(0.2**2 + v))
    return pd.DataFrame({"study": study, "cluster": study // 10, "y": y, "v": v})


def arms(model: Model) -> pd.DataFrame:
    """Every fifth trial has three arms."""
    rng = np.random.default_rng(1)
    chosen = [rng.choice(len(TREATMENTS), 2 + (study % 5 == 0), replace=False) for study in range(model.rows)]
    study, treatment = np.repeat(np.arange(model.rows), list(map(len, chosen))), np.concatenate(chosen)
    eta = rng.normal(-1.2, 0.6, model.rows)[study] + rng.normal(-0.1 * treatment, 0.3 / np.sqrt(2))
    total = rng.integers(50, 500, model.rows)[study]
    columns = {"study": study, "treatment": np.take(TREATMENTS, treatment), "total": total}
    return pd.DataFrame(columns | {"events": rng.binomial(total, expit(eta))})


@ours.linkfit
def leave_one_out(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    def review() -> pd.Series:
        fit = lf.meta_analysis(case.frame, estimate="y", variance="v", study="study", method="reml")
        limits, left = fit.heterogeneity()[["tau2_lower", "tau2_upper"]], fit.leave_one_out()["estimate"]
        return pd.concat([fit.coef, limits, left.add_prefix("without ")])

    found = clock(review)
    return Answer.of(found.index, found)


@ours.linkfit
def three_levels(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    def review() -> pd.Series:
        fit = lf.meta_analysis(case.frame, estimate="y", variance="v", study="study", cluster="cluster", method="reml")
        return pd.concat([fit.coef, fit.se.set_axis(["se"]), fit.varcomp])

    found = clock(review)
    return Answer.of(found.index, found)


@ours.linkfit
def network(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    options = {"reference": "A", "priors": {"coef": lf.Normal(0, 2.5)}, "seed": 1}
    table = clock(lambda: lf.network_meta(case.frame, "study", "treatment", ("events", "total"), **options).tidy())
    return Answer.of_posterior(table)


JOBS = [
    Job("leave-one-out", Model("gaussian", 100, source=effects), leave_one_out, [reviews.leave_one_out], 5),
    Job(
        "three-levels",
        Model("gaussian", 5_000, groups={"cluster": 500}, source=effects),
        three_levels,
        [reviews.three_levels],
        20,
    ),
    Job("network", Model("binomial", 50, source=arms), network, [reviews.network], 4, tolerance=MONTE_CARLO),
]
