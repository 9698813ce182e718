"""Verbs and samplers that have a peer, a first command, and untuned inputs. The aim is twice the peer."""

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
from benchmarks.contenders.peers import glmm, glum, sklearn_lbfgs, sklearn_newton
from benchmarks.contenders.scripts import python_script
from benchmarks.data import Model, simulate, with_text
from benchmarks.job import MONTE_CARLO, Answer, Case, Job, Memory, Tolerance

job = partial(Job, speedup=2)
SIZES = {"10k": 10_000, "1m": 1_000_000}


def samplers() -> Iterator[Job]:
    for family, rows in {"gaussian": 10_000, "poisson": 10_000, "binomial": 100}.items():
        yield job(f"sample-{family}", Model(family, rows, 2), ours.sample, [nutpie.sample], tolerance=MONTE_CARLO)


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
        "predict": (mine(lambda fit, case: fit.predict(case.frame), first_hundred), predict),
        "marginal_effects": (ours.marginal_effects, peers.get_margeff),
        "summary": (mine(summary), theirs(summary)),
        "save": (mine(saved), theirs(partial(saved, remove_data=True))),
        "load": (load, statsmodels_load),
    }
    for verb, (contender, rival) in table.items():
        for size, rows in SIZES.items():
            yield job(f"{verb}-{size}", Model("binomial", rows), contender, [rival])
    yield job("drop1", Model("binomial", 10_000), drop1, [r.drop1])
    # R interpolates between a few points of a profile, and each LOO rests on its own draws.
    yield job("profile", Model("binomial", 10_000), profile, [r.profile], tolerance=Tolerance(plain=2e-3))
    yield job("loo", Model("binomial", 100), loo, [nutpie.loo], tolerance=MONTE_CARLO)


STATSMODELS_SCRIPT = """
import sys, pandas as pd, statsmodels.formula.api as smf
fit = smf.poisson(sys.argv[2], pd.read_csv(sys.argv[1])).fit(disp=False)
print(pd.concat([fit.params, fit.bse], axis=1).to_csv())
"""


def cold_start() -> Job:
    small = Model("poisson", 200, 3, factors={"g": 4})
    return job("command", small, ours.command_line, [python_script("statsmodels", STATSMODELS_SCRIPT)])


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


JOBS = [*samplers(), *verbs(), cold_start(), *inputs(), *growth()]
