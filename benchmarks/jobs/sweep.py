"""Everything else: each family, verb and command, and inputs that nothing was tuned to. The aim is twice the peer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.clock import Clock
from benchmarks.contenders import nutpie, ours, peers, r
from benchmarks.contenders.peers import glmm, glum, rustystats, sklearn_lbfgs, sklearn_newton, statsmodels
from benchmarks.contenders.scripts import output_of, python_script
from benchmarks.data import Model, bundled, games, simulate, with_text
from benchmarks.job import MONTE_CARLO, MULTILEVEL, Answer, Case, Contender, Job, Memory, Tolerance

job = partial(Job, speedup=2)
SIZES = {"100": 100, "10k": 10_000, "1m": 1_000_000}

# The fastest peer at each size; None where there is none, or where it is too slow to wait for.
FITS = {
    "gaussian": (glmm, glmm, statsmodels),
    "poisson": (glmm, rustystats, rustystats),
    "quasipoisson": (rustystats, rustystats, rustystats),
    "negbin": (glmm, rustystats, rustystats),
    "binomial": (rustystats, glmm, sklearn_newton),
    "quasibinomial": (rustystats, rustystats, rustystats),
    "betabinomial": (r.glmmtmb, r.glmmtmb, None),
    "gamma": (glmm, sklearn_newton, glmm),
    "tweedie": (rustystats, rustystats, rustystats),
    "student_t": (statsmodels, statsmodels, statsmodels),
    "ordinal": (r.clm, r.clm, r.clm),
    "multinomial": (statsmodels, statsmodels, sklearn_lbfgs),
    "multinomial_probit": (None, None, None),
    "zero_inflated": (r.pscl, statsmodels, statsmodels),
    "hurdle": (r.pscl, r.pscl, None),
}
GROUPED = {
    "gaussian": (glmm, glmm, glmm),
    "poisson": (glmm, glmm, glmm),
    "negbin": (glmm, glmm, None),
    "binomial": (glmm, glmm, glmm),
    "betabinomial": (r.glmmtmb, r.glmmtmb, None),
    "gamma": (glmm, glmm, None),
    "student_t": (r.glmmtmb, r.glmmtmb, None),
    "ordinal": (r.clmm, r.clmm, None),
    "multinomial": (None, None, None),
    "zero_inflated": (r.glmmtmb, r.glmmtmb, None),
    "hurdle": (r.glmmtmb, r.glmmtmb, None),
}
# PyMC takes long to compile each model, so only a few families have it beside them.
SAMPLED = dict.fromkeys(GROUPED, (None, None)) | {
    "gaussian": (None, nutpie.sample),
    "poisson": (None, nutpie.sample),
    "binomial": (nutpie.sample, None),
}


def by_size(rivals: tuple[Contender | None, ...]) -> Iterator[tuple[str, int, list[Contender]]]:
    for (size, rows), rival in zip(SIZES.items(), rivals, strict=False):
        yield size, rows, [rival] if rival else []


def families() -> Iterator[Job]:
    for family, rivals in FITS.items():
        for size, rows, rival in by_size(rivals):
            yield job(f"fit-{family}-{size}", Model(family, rows), ours.fit, rival)
    for family, rivals in GROUPED.items():
        for size, rows, rival in by_size(rivals):
            laplace = {} if family == "gaussian" else {"quadrature": 1}
            model = Model(family, rows, 2, groups={"g": max(10, rows // 50)}, options=laplace)
            yield job(f"group-{family}-{size}", model, ours.fit, rival, tolerance=MULTILEVEL)
    for family, rivals in SAMPLED.items():
        for size, rows, rival in by_size(rivals):
            yield job(f"sample-{family}-{size}", Model(family, rows, 2), ours.sample, rival, tolerance=MONTE_CARLO)


def first_hundred(values: Any) -> Answer:
    return Answer.of(range(100), np.asarray(values)[:100])


def saved(fit: Any, case: Case, **options: Any) -> Path:
    fit.save(path := case.folder / "model", **options)
    return path


@ours.linkfit
def load(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    path = saved(ours.fitter(case.model, case.frame)(), case)
    return ours.estimates(clock(lambda: lf.load(path)))


@peers.peer("statsmodels")
def statsmodels_load(case: Case, clock: Clock) -> Answer:
    from statsmodels.api import load

    path = saved(peers.statsmodels_fit(case), case, remove_data=True)
    fit = clock(lambda: load(path))
    return Answer.of(["Intercept", *case.model.numeric], fit.params, fit.bse)


@ours.linkfit
def loo(case: Case, clock: Clock) -> Answer:
    found = clock(lambda posterior: posterior.loo(), fresh=ours.sampler(case))
    return Answer.of(["elpd"], [found.elpd], [found.se])


def verbs() -> Iterator[Job]:
    mine, theirs = ours.after_fit, peers.after_statsmodels
    predict = theirs(
        lambda fit, case: fit.predict(case.frame.assign(one=1.0)[["one", *case.model.numeric]]), first_hundred
    )
    profile = mine(lambda fit, case: fit.confint(method="profile").stack(), lambda ends: Answer.of(ends.index, ends))
    drop1 = mine(lambda fit, case: fit.drop1(), lambda table: Answer.of(table.index, table["statistic"]))
    summary = lambda fit, case: str(fit.summary())  # noqa: E731
    table = {
        "predict": (mine(lambda fit, case: fit.predict(case.frame), first_hundred), (predict,) * 3),
        "profile": (profile, (r.profile, r.profile, None)),
        "drop1": (drop1, (r.drop1, r.drop1, None)),
        "marginal_effects": (ours.marginal_effects, (peers.get_margeff,) * 3),
        "summary": (mine(summary), (theirs(summary),) * 3),
        "report": (mine(lambda fit, case: fit.report(case.folder / "report.html")), (None,) * 3),
        "save": (mine(saved), (theirs(partial(saved, remove_data=True)),) * 3),
        "load": (load, (statsmodels_load,) * 3),
        "loo": (loo, (nutpie.loo, None)),
    }
    # R interpolates between a few points of a profile, and each LOO rests on its own draws.
    looser = {"profile": Tolerance(plain=2e-3), "loo": MONTE_CARLO}
    for verb, (contender, rivals) in table.items():
        for size, rows, rival in by_size(rivals):
            tolerance = looser.get(verb, Tolerance())
            yield job(f"verb-{verb}-{size}", Model("binomial", rows), contender, rival, tolerance=tolerance)


STATSMODELS_SCRIPT = """
import sys, pandas as pd, statsmodels.formula.api as smf
fit = smf.poisson(sys.argv[2], pd.read_csv(sys.argv[1])).fit(disp=False)
print(pd.concat([fit.params, fit.bse], axis=1).to_csv())
"""


def command(*words: str, needs_model: bool = False) -> Contender:
    """`linkfit WORDS`, in which {csv}, {formula} and {saved} stand for the case's."""

    def run(case: Case, clock: Clock) -> None:
        parts = {"csv": case.file("csv"), "formula": case.model.formula, "saved": case.folder / "model.lf"}
        if needs_model:
            ours.fit_command(case.model, parts["csv"], "--save", parts["saved"])
        clock(lambda: output_of(ours.LINKFIT, *(word.format(**parts) for word in words)), elsewhere=True)

    return ours.linkfit(run, ("csv",))


@peers.peer("a fixed allowance", reads=())
def help_allowance(case: Case, clock: Clock) -> None:
    clock.seconds = 0.3


def cold_starts() -> Iterator[Job]:
    small = Model("poisson", 200, 3, factors={"g": 4})
    trials = Model("binomial", 22, source=lambda model: bundled("betablockers"))
    league = Model("davidson", 1_000, factors={"player": 20}, source=games)
    arms = ["--control", "control_deaths", "control_total", "--treated", "treated_deaths", "treated_total"]
    sides = ["--first", "first", "--second", "second", "--result", "result"]
    yield Job("cold-help", small, command("--help"), [help_allowance], 1)
    yield job("cold-fit", small, ours.command_line, [python_script("statsmodels", STATSMODELS_SCRIPT)])
    yield job("cold-predict", small, command("predict", "{saved}", "{csv}", needs_model=True))
    yield job("cold-sample", small, command("sample", "{formula}", "{csv}", "--family", "poisson"))
    yield job("cold-meta", trials, command("meta", "{csv}", *arms))
    yield job("cold-paired", league, command("paired", "{csv}", *sides))
    yield job("cold-example", small, command("example"))


def polars_frame(case: Case) -> Any:
    import polars as pl

    return pl.from_pandas(case.frame)


def weighted(model: Model) -> pd.DataFrame:
    return simulate(model).assign(w=np.resize([1.0, 2.0, 5.0], model.rows))


def inputs() -> Iterator[Job]:
    logit = partial(Model, "binomial", rows=200_000, numbers=10)
    sklearn = [sklearn_newton]
    yield job("input-text", logit(factors={"a": 10, "b": 50}, source=with_text), ours.fit, [glum])
    yield job("input-polars", logit(), ours.fit_from(polars_frame), sklearn)
    yield job("input-arrow", logit(), ours.fit_from(lambda case: pa.table(case.frame)), sklearn)
    yield job("input-interactions", logit(factors={"a": 10}, written="y ~ x1 * a + x2 * x3"), ours.fit, [glmm])
    yield job("input-splines", logit(written="y ~ bs(x1, df=6) + x2 + x3"), ours.fit, [glum])
    yield job("input-weights", logit(source=weighted, options={"weights": "w"}), ours.fit, sklearn)
    yield job("input-missing", logit(missing=0.01), ours.fit, sklearn)
    yield job("input-rare-events", logit(intercept=-7), ours.fit, sklearn)
    yield job("input-500-columns", logit(rows=50_000, numbers=500), ours.fit, [sklearn_lbfgs])


def growth() -> Iterator[Job]:
    """Ten times the rows may cost twelve times the time and memory."""
    twelve = Memory("12 × a tenth's", lambda ours, model, tenth: tenth and ours.extra_bytes <= 12 * tenth.extra_bytes)
    fixed = Model("binomial", 2_000_000, 10, factors={"a": 50})
    grouped = replace(fixed, rows=1_000_000, factors={}, groups={"g": 100_000}, options={"quadrature": 1})
    for name, model in {"fit": fixed, "group": grouped}.items():
        yield Job(f"growth-{name}", model, ours.fit, [ours.on_part(0.1)], 1 / 12, twelve)


JOBS = [*families(), *verbs(), *cold_starts(), *inputs(), *growth()]
