"""The models that are timed, and their seeded data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.random import Generator

SEED = 1
FEWEST_SCALED_ROWS = 2_000
FEWEST_ROWS_PER_LEVEL = 10


@dataclass(frozen=True)
class Model:
    """A regression of `y` on numbers `x1`, `x2`, ..., fixed `factors` and `groups` (both as name: levels)."""

    family: str
    rows: int
    numbers: int = 5
    factors: Mapping[str, int] = field(default_factory=dict)
    groups: Mapping[str, int] = field(default_factory=dict)
    slope: bool = False  # each group also has a slope on x1, correlated with its intercept
    categories: int = 4
    intercept: float = 0.3
    missing: float = 0  # the share of each number that is missing
    options: Mapping[str, Any] = field(default_factory=dict)  # keywords for linkfit's verb
    written: str | None = None  # a formula in place of the sum of every column
    source: Callable[["Model"], pd.DataFrame] | None = None  # data in place of `simulate`'s

    @property
    def numeric(self) -> list[str]:
        return [f"x{i + 1}" for i in range(self.numbers)]

    @property
    def formula(self) -> str:
        outcome = "cbind(y, misses)" if self.family == "betabinomial" else "y"
        varying = [f"({'1 + x1' if self.slope else '1'} | {name})" for name in self.groups]
        return self.written or f"{outcome} ~ {' + '.join([*self.numeric, *self.factors, *varying])}"

    def scaled(self, scale: float) -> Self:
        """Fewer rows, and fewer levels where the rows could not fill them."""
        rows = max(round(self.rows * scale), min(self.rows, FEWEST_SCALED_ROWS))

        def filled(factors: Mapping[str, int]) -> dict[str, int]:
            return {name: min(levels, rows // FEWEST_ROWS_PER_LEVEL) for name, levels in factors.items()}

        return replace(self, rows=rows, factors=filled(self.factors), groups=filled(self.groups))

    def data(self) -> pd.DataFrame:
        return (self.source or simulate)(self)


def simulate(model: Model) -> pd.DataFrame:
    rng = np.random.default_rng(SEED)
    x = rng.standard_normal((model.numbers, model.rows))
    # Uncorrelated columns would flatter the solvers that use no Hessian.
    x += 0.5 * rng.standard_normal(model.rows)
    frame = pd.DataFrame(x.T, columns=model.numeric, copy=False)
    eta = model.intercept + np.resize([0.5, -0.4], model.numbers) @ x / np.sqrt(model.numbers)
    for name, levels in {**model.factors, **model.groups}.items():
        codes = rng.integers(levels, size=model.rows)
        effects = rng.normal(scale=0.6 if name in model.groups else 0.2, size=levels)
        frame[name] = labelled(codes, levels)
        eta += effects[codes]
        if model.slope:
            eta += rng.normal(0.2 * effects, 0.3)[codes] * x[0]
    frame["y"] = outcome(model, eta, rng)
    if model.family == "betabinomial":
        frame["misses"] = 20 - frame["y"]
    if model.missing:
        frame[model.numeric] = np.where(rng.random(x.shape) < model.missing, np.nan, x).T
    return frame


def outcome(model: Model, eta: np.ndarray, rng: Generator) -> np.ndarray | pd.Categorical:
    n, mean = len(eta), np.exp(eta)
    match model.family:
        case "gaussian":
            return rng.normal(eta)
        case "student_t":
            return eta + rng.standard_t(4, n)
        case "poisson":
            return rng.poisson(mean)
        case "negbin" | "quasipoisson":
            return rng.negative_binomial(2, 2 / (2 + mean))
        case "zero_inflated" | "hurdle":
            return rng.poisson(mean) * (rng.random(n) > 0.3)
        case "binomial" | "quasibinomial":
            return rng.binomial(1, mean / (1 + mean))
        case "betabinomial":
            return rng.binomial(20, rng.beta(5 * mean / (1 + mean), 5 / (1 + mean)))
        case "gamma":
            return rng.gamma(3, mean / 3)
        case "tweedie":
            return rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)
        case "ordinal":
            return 1 + np.digitize(rng.logistic(eta), np.linspace(-1, 1.5, model.categories - 1))
        case "multinomial" | "multinomial_probit":
            utility = rng.gumbel(np.outer(eta, np.linspace(-1, 1, model.categories)))
            return labelled(utility.argmax(axis=1), model.categories)
    raise ValueError(f"No simulator for the family {model.family!r}.")


def games(model: Model) -> pd.DataFrame:
    """Games between random players; the family "davidson" adds draws and a first-move advantage."""
    rng = np.random.default_rng(SEED)
    # With under 100 games each, some player would win them all.
    players = min(model.factors["player"], model.rows // 50)
    ability = rng.normal(scale=0.5, size=players)
    first = rng.integers(players, size=model.rows)
    second = (first + rng.integers(1, players, size=model.rows)) % players
    advantage, draw = (0.3, -0.2) if model.family == "davidson" else (0, -np.inf)
    half_lead = (ability[first] + advantage - ability[second]) / 2
    utility = rng.gumbel([-half_lead, np.full(model.rows, draw), half_lead])
    result = utility.argmax(axis=0) / 2
    return pd.DataFrame({"first": labelled(first, players), "second": labelled(second, players), "result": result})


def labelled(codes: np.ndarray, levels: int) -> pd.Categorical:
    """Labels that sort in the order of their codes, so that every library takes the same reference."""
    return pd.Categorical.from_codes(codes, [f"v{level:06}" for level in range(levels)])


def with_text(model: Model) -> pd.DataFrame:
    return simulate(model).astype(dict.fromkeys(model.factors, "str"))


def bundled(name: str) -> pd.DataFrame:
    import linkfit as lf

    return lf.datasets.load(name)
