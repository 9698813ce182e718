"""Every family and link, each with a simulator of data from a known model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

import linkfit as lf

SLOPE = 0.5  # of x, before a link's own scaling
LEVEL_EFFECTS = {"a": 0.0, "b": 0.4, "c": -0.3}

# For each link: its inverse, and the intercept and scale of slopes that keep every mean possible.
_MEANS = {
    "identity": (lambda eta: eta, 8.0, 1.5),
    "log": (np.exp, 1.0, 1.0),
    "inverse": (lambda eta: 1 / eta, 0.3, 0.05),
    "inverse_squared": (lambda eta: eta**-0.5, 0.1, 0.03),
    "sqrt": (np.square, 3.0, 0.6),
}
_CHANCES = {
    "logit": (scipy.special.expit, 0.0, 1.5),
    "probit": (scipy.special.ndtr, 0.0, 1.0),
    "cloglog": (lambda eta: -np.expm1(-np.exp(eta)), -0.3, 1.0),
    "loglog": (lambda eta: np.exp(-np.exp(-eta)), 0.3, 1.0),
    "cauchit": (scipy.stats.cauchy.cdf, 0.0, 1.5),
    "robit": (scipy.stats.t(4).cdf, 0.0, 1.0),
    "log": (np.exp, -1.3, 0.4),
    "identity": (lambda eta: eta, 0.5, 0.12),
}


@dataclass(frozen=True)
class Case:
    """`simulate` gives the outcome, a number `x`, a factor `f`, noise `z`, and a group `g`."""

    family: lf.Family
    outcome: str = "y"

    def __str__(self):
        count = getattr(self.family, "inner", None)
        parts = [self.family.name, count.name if count else self.family.curve.name]
        return "-".join(parts + ["counts"] * (self.outcome != "y"))

    @property
    def formula(self):
        return f"{self.outcome} ~ x + f"

    @property
    def has_likelihood(self):
        return not self.family.is_quasi

    @property
    def is_categorical(self):
        return self.family.is_categorical

    @property
    def slope(self):
        """The true coefficient of x; for a multinomial, that of the last category."""
        return SLOPE * self._link[2]

    @property
    def slope_name(self):
        last = "y2" if self.outcome != "y" else 2
        pairs = {"multinomial": (last, "x"), "zero_inflated": ("count", "x"), "hurdle": ("count", "x")}
        return pairs.get(self.family.name, "x")

    @property
    def _link(self):
        return (_CHANCES if self.family.has_trials else _MEANS)[self.family.curve.name]

    def fit(self, data, terms="x + f", **options):
        return lf.fit(f"{self.outcome} ~ {terms}", data, self.family, **options)

    def simulate(self, rows=200, seed=1, group_sd=0.0, groups=12):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"x": rng.uniform(-1.5, 1.5, rows), "z": rng.normal(size=rows)})
        data["f"] = rng.choice(list(LEVEL_EFFECTS), rows)
        data["g"] = np.arange(rows) % groups
        signal = SLOPE * data["x"] + data["f"].map(LEVEL_EFFECTS) + rng.normal(0, group_sd, groups)[data["g"]]
        _, intercept, scale = self._link
        return data.assign(**self._outcomes(intercept + scale * signal.to_numpy(), rng))

    def _outcomes(self, eta, rng):
        name, rows = self.family.name, len(eta)
        if self.is_categorical:
            if self.outcome == "y":
                return {"y": self._categories(eta, rng)}
            drawn = np.array([self._categories(eta, rng) for _ in range(4)])
            return {f"y{k}": (drawn == k).sum(axis=0) for k in range(3)}
        mean = self._link[0](eta)
        if self.family.is_binomial:
            trials = 1 if self.outcome == "y" else rng.integers(4, 13, rows)
            chance = rng.beta(5 * mean, 5 * (1 - mean)) if name == "betabinomial" else np.clip(mean, 0, 1)
            return {"y": rng.binomial(trials, chance), "n": trials}
        if name in ("zero_inflated", "hurdle"):
            counts = _counts(self.family.inner.name, mean)
            lowest = counts.cdf(0) if name == "hurdle" else 0.0
            return {"y": counts.ppf(rng.uniform(lowest, 1, rows)) * (rng.random(rows) > 0.3)}
        simulators = {
            "gaussian": lambda: rng.normal(mean, 0.5),
            "student_t": lambda: mean + 0.5 * rng.standard_t(3, rows),
            "gamma": lambda: rng.gamma(6, mean / 6),
            "inverse_gaussian": lambda: rng.wald(mean, 40),
            "tweedie": lambda: rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
        }
        return {"y": simulators[name]() if name in simulators else _counts(name, mean).rvs(random_state=rng)}

    def _categories(self, eta, rng):
        if self.family.name == "ordinal":
            level = rng.random(len(eta))
            return sum(level > self._link[0](cut - eta) for cut in (-0.7, 0.5))
        noise = rng.gumbel if self.family.curve.name == "logit" else rng.normal
        return (np.multiply.outer(eta, [0, 0.5, 1]) + noise(size=(len(eta), 3))).argmax(axis=1)


def _counts(name, mean):
    return scipy.stats.nbinom(2, 2 / (2 + mean)) if name == "negbin" else scipy.stats.poisson(mean)


def _with_each_link(kind, outcome="y"):
    return [Case(kind(link=link), outcome) for link in kind.links]


_TRIALS, _TABLE = "cbind(y, n - y)", "cbind(y0, y1, y2)"
_PLAIN = (lf.Gaussian, lf.StudentT, lf.Gamma, lf.Tweedie, lf.Poisson, lf.QuasiPoisson, lf.NegBin, lf.Binomial)

EVERY_FAMILY_AND_LINK = [
    *(case for kind in (*_PLAIN, lf.InverseGaussian, lf.Ordinal, lf.Multinomial) for case in _with_each_link(kind)),
    *_with_each_link(lf.QuasiBinomial, _TRIALS),
    *_with_each_link(lf.BetaBinomial, _TRIALS),
    Case(lf.Binomial(), _TRIALS),
    Case(lf.Ordinal(), _TABLE),
    Case(lf.Multinomial(), _TABLE),
    *(Case(kind(count)) for kind in (lf.ZeroInflated, lf.Hurdle) for count in ("poisson", "negbin")),
]
EVERY_FAMILY = [case for case in EVERY_FAMILY_AND_LINK if case.family.curve.name == case.family.links[0]]
EVERY_LIKELIHOOD = [case for case in EVERY_FAMILY if case.has_likelihood]
CASES = {str(case): case for case in EVERY_FAMILY_AND_LINK}
