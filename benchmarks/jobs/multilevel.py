"""Group-level terms, exactly for a Gaussian outcome and otherwise by Laplace's approximation, with standard errors."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.contenders import ours, peers, r
from benchmarks.contenders.scripts import output_of
from benchmarks.data import SEED, Model, bundled, outcome
from benchmarks.job import MULTILEVEL, Job, under_gigabytes

REFERENCE_DATA = Path(__file__).parents[2] / "tests" / "reference" / "data"


def sleep_study(model: Model) -> pd.DataFrame:
    return pd.read_csv(REFERENCE_DATA / "mixed_sleepstudy.csv", dtype={"Subject": str})


def grouse_ticks(model: Model) -> pd.DataFrame:
    chicks = pd.read_csv(
        REFERENCE_DATA / "mixed_grouseticks.csv", dtype=dict.fromkeys(["year", "location", "brood"], str)
    )
    return chicks.assign(chick=chicks.index.astype(str))


def lecture_ratings(model: Model) -> pd.DataFrame:
    """lme4's InstEval, which needs R."""
    text = output_of("Rscript", "-e", "write.csv(lme4::InstEval, row.names = FALSE)")
    return pd.read_csv(io.StringIO(text), dtype={"s": str, "d": str, "dept": str, "y": float})


def unbalanced(model: Model) -> pd.DataFrame:
    """Integer ids, with the sizes of the groups spread over a factor of about a hundred."""
    rng = np.random.default_rng(SEED)
    frame = pd.DataFrame(rng.standard_normal((model.rows, model.numbers)), columns=model.numeric)
    eta = model.intercept + 0.3 * frame.to_numpy().sum(axis=1)
    for name, levels in model.groups.items():
        shares = rng.lognormal(size=levels)
        frame[name] = codes = rng.choice(levels, model.rows, p=shares / shares.sum())
        eta += (
            rng.normal(0, 0.6, levels)[codes] + model.slope * rng.normal(0, 0.3, levels)[codes] * frame["x1"].to_numpy()
        )
    return frame.assign(y=outcome(model, eta, rng))


def cattle(model: Model) -> pd.DataFrame:
    return bundled("cbpp").assign(period=lambda herds: "p" + herds["period"].astype(str))


LAPLACE = {"quadrature": 1}
CROSSED = Model("binomial", 60_000, groups={"subject": 1_500, "item": 120}, options=LAPLACE)
SLOPES = Model("poisson", 1_000_000, groups={"g": 50_000}, slope=True, options=LAPLACE)
HERDS = "cbind(incidence, size - incidence) ~ period + (1 | herd)"
CATTLE = Model("binomial", 56, written=HERDS, source=cattle, options=LAPLACE)
LINEAR_SLOPES = Model("gaussian", 700_000, 3, groups={"g": 15_000}, slope=True)
LINEAR_CROSSED = Model("gaussian", 600_000, 3, groups={"a": 5_000, "b": 3_000})
UNEVEN_SLOPES = Model("gaussian", 200_000, 3, groups={"g": 8_000}, slope=True, source=unbalanced)
UNEVEN_CROSSED = Model("gaussian", 150_000, 3, groups={"a": 6_000, "b": 800}, source=unbalanced)
VAST_CROSSED = Model("gaussian", 5_000_000, 2, groups={"a": 100_000, "b": 20_000})
BESIDE_A_FACTOR = Model("poisson", 500_000, 3, factors={"firm": 20_000}, groups={"g": 200}, intercept=1.0)
LECTURES = Model("gaussian", 73_421, written="y ~ service + (1 | s) + (1 | d) + (1 | dept)", source=lecture_ratings)
CHICKS = "ticks ~ year + height + (1 | brood) + (1 | chick) + (1 | location)"
GROUSE = Model("poisson", 403, written=CHICKS, source=grouse_ticks)
SLEEP = Model("gaussian", 180, written="Reaction ~ Days + (1 + Days | Subject)", source=sleep_study)

JOBS = [
    Job("linear-slopes", LINEAR_SLOPES, ours.fit, [peers.glmm], 2, tolerance=MULTILEVEL),
    Job("linear-slopes-unbalanced", UNEVEN_SLOPES, ours.fit, [peers.glmm], 2, tolerance=MULTILEVEL),
    Job("linear-crossed", LINEAR_CROSSED, ours.fit, [peers.glmm], 5, tolerance=MULTILEVEL),
    Job("linear-crossed-unbalanced", UNEVEN_CROSSED, ours.fit, [peers.glmm], 2, tolerance=MULTILEVEL),
    Job("linear-crossed-vast", VAST_CROSSED, ours.fit, memory=under_gigabytes(4)),
    Job("beside-a-huge-factor", BESIDE_A_FACTOR, ours.fit),
    Job("insteval", LECTURES, ours.fit, [peers.glmm], 2, tolerance=MULTILEVEL),
    Job("grouseticks", GROUSE, ours.fit, [peers.glmm], 1, tolerance=MULTILEVEL),
    Job("sleepstudy", SLEEP, ours.fit, [peers.glmm], 0.1, tolerance=MULTILEVEL),
    Job("crossed", CROSSED, ours.fit, [peers.glmm], 5, tolerance=MULTILEVEL),
    Job("slopes", SLOPES, ours.fit, [peers.glmm], 2, under_gigabytes(1.5), MULTILEVEL),
    Job("cattle-cold", CATTLE, ours.command_line, [r.lme4_script], 1, tolerance=MULTILEVEL),
]
