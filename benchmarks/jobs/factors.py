"""Several huge factors as fixed effects, with clustered errors for the slopes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.contenders.absorbing import fixest, pyfixest, slopes
from benchmarks.data import SEED, Model, labelled, outcome
from benchmarks.job import Job

YEARS, SPELLS, MOVES = 20, 5, 0.1


def with_effects(model: Model, codes: dict[str, np.ndarray], spread: float) -> pd.DataFrame:
    """An outcome from these factors, and numbers that are correlated with their effects."""
    rng = np.random.default_rng(SEED)
    effects = sum(rng.normal(scale=spread, size=each.max() + 1)[each] for each in codes.values())
    x = rng.standard_normal((model.numbers, len(effects))) + 0.3 * effects
    frame = pd.DataFrame(x.T, columns=model.numeric)
    frame = frame.assign(
        **{name: labelled(each, each.max() + 1).remove_unused_categories() for name, each in codes.items()}
    )
    return frame.assign(y=outcome(model, model.intercept + effects + np.resize([0.2, -0.1], model.numbers) @ x, rng))


def trade(model: Model, spread: float = 0.5) -> pd.DataFrame:
    """A gravity panel: exporter-year, importer-year and pair effects, with one flow in ten not observed."""
    countries = round(np.sqrt(model.rows / 0.9 / YEARS))
    i, j, year = np.indices((countries, countries, YEARS)).reshape(3, -1)
    seen = (i != j) & (np.random.default_rng(SEED).random(len(i)) < 0.9)
    codes = {"exporter": i * YEARS + year, "importer": j * YEARS + year, "pair": i * countries + j}
    return with_effects(model, {name: each[seen] for name, each in codes.items()}, spread)


def sparse_trade(model: Model) -> pd.DataFrame:
    """Half of the flows are 0, and some pairs never trade."""
    return trade(model, spread=1.0)


def wages(model: Model) -> pd.DataFrame:
    """Workers in firms of very unequal sizes, between which few of them move."""
    rng, workers = np.random.default_rng(SEED), np.arange(model.rows) // SPELLS
    firms = (model.factors["firm"] * rng.random(model.rows) ** 2).astype(int)
    stays = rng.random(model.rows) > MOVES
    return with_effects(model, {"worker": workers, "firm": np.where(stays, firms[workers * SPELLS], firms)}, 0.5)


def job(name: str, model: Model, speedup: float = 2) -> Job:
    peers = [fixest(model.options["cluster"]), *[pyfixest] * (model.family != "binomial")]
    return Job(name, model, slopes, peers, speedup)


THREE = {"exporter": 2_900, "importer": 2_900, "pair": 20_900}
GRAVITY = Model("poisson", 380_000, 2, THREE, intercept=1.5, options={"cluster": "pair"}, source=trade)
WAGES = Model("gaussian", 1_000_000, 3, {"worker": 200_000, "firm": 20_000}, options={"cluster": "firm"}, source=wages)

JOBS = [
    job("gravity", GRAVITY),
    job("gravity-zeros", replace(GRAVITY, intercept=-0.5, source=sparse_trade)),
    job("gravity-wide", replace(GRAVITY, rows=1_000_000, numbers=10)),
    job("wages", WAGES),
    job("logit", Model("binomial", 500_000, 3, {"a": 5_000, "b": 3_000}, options={"cluster": "a"})),
]
