"""The models of the sweep. Each fit has a peer, or else a bound: a multiple of a plain Poisson fit to as many rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import linkfit as lf
from benchmarks.contenders import choices, designs, ours, r
from benchmarks.contenders.peers import glmm, rustystats, sklearn_lbfgs, statsmodels
from benchmarks.data import SEED, Model, games, simulate
from benchmarks.job import Case, Contender
from benchmarks.jobs import each, families, leagues, matched, reviews, smooths, surveys
from benchmarks.sweep import verbs
from benchmarks.sweep.verbs import REGRESSION, Verb, with_tables

LARGE = 100_000


def fit(case: Case) -> Any:
    return ours.fitter(case.model, case.frame)()


@dataclass(frozen=True)
class Subject:
    """A row of the table. The model has the large size, and `peers` are for the small size and then the large."""

    name: str
    model: Model
    plain_fits: float
    peers: Sequence[Contender] = ()
    call: Callable[[Case], Any] = fit
    verbs: Sequence[Verb] = REGRESSION
    small_rows: int = 500
    is_compared: bool = True  # whether the peer gives the same estimates

    def small(self) -> Model:
        def fewer(factors: Mapping[str, int]) -> dict[str, int]:
            return {name: min(levels, max(self.small_rows // 20, 10)) for name, levels in factors.items()}

        return replace(
            self.model, rows=self.small_rows, factors=fewer(self.model.factors), groups=fewer(self.model.groups)
        )


def model(family: str, **changes: Any) -> Model:
    return replace(Model(family, LARGE, factors={"a": 6}), **changes)


def like(family: str) -> Callable[[Model], pd.DataFrame]:
    return lambda model: simulate(replace(model, family=family))


def positive_counts(model: Model) -> pd.DataFrame:
    return like("negbin")(replace(model, rows=2 * model.rows)).query("y > 0")[: model.rows].reset_index(drop=True)


def glmmtmb(family: str) -> Contender:
    return r.r("glmmTMB", f"glmmTMB(f, d, {family})", families.MEAN)


# A pass costs about as much as the Poisson's for each pair of predictors, and again for each special function.
FAMILIES = [
    Subject("gaussian", model("gaussian"), 1, [glmm] * 2),
    Subject("poisson", model("poisson"), 1, [glmm, rustystats]),
    Subject("quasipoisson", model("quasipoisson"), 2, [rustystats] * 2),
    Subject("binomial", model("binomial"), 2, [rustystats, glmm]),
    Subject("negbin", model("negbin"), 6, [glmm, rustystats]),
    Subject("negbin1", model("negbin1", source=like("negbin")), 10, [glmmtmb("nbinom1")]),
    Subject("truncated", model("truncated_negbin", source=positive_counts), 10, [glmmtmb("truncated_nbinom2")]),
    Subject("betabinomial", model("betabinomial"), 15, [r.glmmtmb]),
    Subject("beta", model("beta", source=families.shares), 10, [families.glmmtmb_beta]),
    Subject("gamma", model("gamma"), 3, [glmm] * 2),
    Subject("inverse Gaussian", model("inverse_gaussian", source=like("gamma")), 3),
    Subject("tweedie", model("tweedie"), 2, [rustystats] * 2),
    Subject("compound Poisson", model("compound_poisson", source=families.amounts), 60, [families.tw]),
    Subject("Student t", model("student_t", factors={}), 6, [statsmodels] * 2),
    Subject("ordinal", model("ordinal"), 10, [r.clm] * 2),
    Subject("ordinal, 40 categories", model("ordinal", rows=20_000, categories=40), 100, [r.clm], small_rows=2_000),
    Subject("multinomial", model("multinomial", factors={}), 10, [statsmodels, sklearn_lbfgs]),
    Subject("multinomial probit", model("multinomial_probit", rows=10_000), 300),
    Subject("zero-inflated", model("zero_inflated", factors={}), 6, [r.pscl, statsmodels]),
    Subject("hurdle", model("hurdle"), 6, [r.pscl]),
    Subject("hurdle gamma", model("hurdle_gamma", source=like("tweedie")), 6),
    Subject("`dispersion=`", model("negbin", options={"dispersion": "x1"}), 10, [families.glmmtmb_negbin]),
]


def grouped(family: str, **changes: Any) -> Model:
    options = {} if family == "gaussian" else {"quadrature": 1}
    return model(family, **{"numbers": 2, "groups": {"g": 2_000}, "options": options, **changes})


def lasso(case: Case) -> Any:
    return lf.fit(case.model.formula, case.frame, case.model.family, penalty=lf.ElasticNet())


def fit_each(case: Case) -> Any:
    return lf.fit_each(case.model.formula, case.frame, case.model.family, by="set").tidy()


def pool(case: Case) -> Any:
    frames = (case.frame.assign(x1=case.frame["x1"] + 0.01 * copy * case.frame["x2"]) for copy in range(5))
    return lf.pool([lf.fit(case.model.formula, frame, case.model.family) for frame in frames])


# It draws its own folds. The jobs of the group `penalty` give both the same ones, and compare the answers.
CV_GLMNET = r.r("glmnet", "cv.glmnet(model.matrix(f, d)[, -1], d$y, family = 'poisson')", "m$lambda.min")
CHOICES = replace(matched.CHOICES, rows=LARGE)
SURVEY = model("binomial", factors={}, options=surveys.DESIGN, source=surveys.with_design)
# A marginal likelihood is evaluated about 15 times, each with a search for the mode, for each pair of predictors.
TERMS = [
    Subject("1,500 levels", model("poisson", factors={"a": 6, "b": 1_500}), 10),
    Subject("groups, gaussian", grouped("gaussian", slope=True), 10, [glmm] * 2),
    Subject("groups, poisson", grouped("poisson"), 20, [glmm] * 2),
    Subject("groups, crossed logit", grouped("binomial", groups={"g": 2_000, "h": 50}), 30, [glmm]),
    Subject("groups, negbin", grouped("negbin"), 60, [glmm]),
    Subject("groups, ordinal", grouped("ordinal"), 100, [r.clmm]),
    Subject("groups, multinomial", grouped("multinomial", rows=10_000, groups={"g": 200}), 200),
    Subject("groups, zero-inflated", grouped("zero_inflated"), 60, [r.glmmtmb]),
    Subject("`s()`, four", smooths.counts(LARGE, smooths.FOUR), 30),
    Subject("`s()` and 500 levels", model("poisson", numbers=1, factors={"b": 500}, written="y ~ s(x1) + b"), 30),
    Subject("`te()`", smooths.counts(LARGE, "y ~ te(x1, x2)", 2), 30),
    Subject("`ar1()`", replace(smooths.SERIES, rows=20_000), 100, [smooths.glmmtmb_ar1]),
    Subject("`strata()`", CHOICES, 6, [choices.clogit] * 2),
    Subject("survey", SURVEY, 4, [designs.svyglm, designs.svy], small_rows=3_000),
    Subject("lasso, 11 paths", model("poisson", rows=20_000), 300, [CV_GLMNET] * 2, lasso, is_compared=False),
    Subject(
        "`fit_each`", model("poisson", factors={}, source=each.equal_sets), 10, call=fit_each, verbs=(), small_rows=600
    ),
    Subject("`pool`, 5 fits", model("poisson"), 8, call=pool, verbs=(verbs.SUMMARY, verbs.PREDICT, verbs.MEANS)),
]


def sample(case: Case) -> Any:
    return ours.sampler(case)()


# Some 50,000 gradients, or three times as many with groups, where a pass has none of a small fit's overhead.
POSTERIORS = [
    Subject(f"posterior, {name}", replace(each, rows=3_000, options={}), bound, call=sample, small_rows=200)
    for name, each, bound in [
        ("logit", model("binomial"), 1_000),
        ("negbin", model("negbin"), 3_000),
        ("groups", grouped("poisson", groups={"g": 100}), 3_000),
    ]
]


def trials(model: Model) -> pd.DataFrame:
    """Two arms of 200 each, which also serve as the diseased and the healthy in a study of a test."""
    rng = np.random.default_rng(SEED)
    events = rng.binomial(200, rng.beta([[6], [4]], 20, (2, model.rows)))
    return pd.DataFrame({"a": events[0], "b": 200 - events[0], "c": events[1], "d": 200 - events[1], "n": 200})


def review(name: str, call: Callable[..., Any], source: Any, bound: float, *tables: str, **options: Any) -> Subject:
    studies = Model("gaussian", 200, groups={"cluster": 20}, source=source)
    # Leaving out each study, or splitting each comparison, refits up to 200 times.
    verbs = with_tables(*tables, fits=200 if {"leave_one_out", "inconsistency"} & set(tables) else 3)
    return Subject(name, studies, bound, call=lambda case: call(case.frame, **options), verbs=verbs, small_rows=20)


NORMAL = ("heterogeneity", "studies", "leave_one_out")
EFFECTS, ARMS = {"estimate": "y", "variance": "v"}, {"control": ("a", "n"), "treated": ("c", "n")}
NETWORK = {"study": "study", "treatment": "treatment", "arm": ("events", "total")}
CELLS = {"tp": "b", "fn": "a", "fp": "c", "tn": "d"}
REVIEWS = [
    review("review", lf.meta_analysis, reviews.effects, 20, *NORMAL, "trim_and_fill", **EFFECTS, method="reml"),
    review("three levels", lf.meta_analysis, reviews.effects, 20, *NORMAL, **EFFECTS, method="reml", cluster="cluster"),
    review("exact review", lf.meta_analysis, trials, 60, *NORMAL, **ARMS, method="ml"),
    review("Bayesian review", lf.meta_analysis, trials, 3_000, "studies", "pooled", **ARMS, seed=1),
    review("network", lf.network_meta, reviews.arms, 20, "league", "inconsistency", **NETWORK, method="reml"),
    review("Bayesian network", lf.network_meta, reviews.arms, 3_000, "league", "ranking", **NETWORK, seed=1),
    review("test accuracy", lf.diagnostic_meta, trials, 60, "accuracy", **CELLS, method="ml"),
]


def league(name: str, source: Any, bound: float, rows: int = LARGE, **options: Any) -> Subject:
    def call(case: Case) -> Any:
        rated = lf.rankings(case.frame) if source is leagues.races else lf.paired(case.frame, **options)
        _ = rated.abilities
        return rated

    games = Model("davidson", rows, factors={"player": 500}, source=source)
    # The limits of the ranks sort 2,000 draws of every ability.
    return Subject(
        name, games, bound, call=call, verbs=(verbs.PREDICT, *with_tables("ranking", fits=10)), small_rows=1_000
    )


RATINGS = [
    league("games", games, 10),
    league("arena", leagues.battles, 10, ties="half", advantage=False),
    league("hierarchical games", games, 60, hierarchical=True),
    league("drift", leagues.seasons, 300, 30_000, time="date", advantage=False),
    league("races", leagues.races, 30),
]

SUBJECTS = [*FAMILIES, *TERMS, *POSTERIORS, *REVIEWS, *RATINGS]
