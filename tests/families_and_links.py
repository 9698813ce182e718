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
        family = self.family
        parts = [family.name, family.inner.name if hasattr(family, "inner") else family.curve.name]
        options = [getattr(family, "kind", "cumulative"), getattr(family, "zero_link", "logit")]
        parts += [option for option in options if option not in ("cumulative", "logit")]
        return "-".join(parts + ["counts"] * (self.outcome != "y") + ["dispersion"] * bool(family.dispersion))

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
        return (_CHANCES if "logit" in self.family.links else _MEANS)[self.family.curve.name]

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
        trials = 1 if self.outcome == "y" else rng.integers(4, 13, rows)
        inner = getattr(self.family, "inner", self.family).name
        y = _draw(inner, self._link[0](eta), trials, rng, positive=name in ("hurdle", "truncated"))
        if name in ("zero_inflated", "hurdle"):
            y = y * (rng.random(rows) > 0.3)
        return {"y": y, "n": trials} if self.family.is_binomial else {"y": y}

    def _categories(self, eta, rng):
        if getattr(self.family, "kind", "") == "sequential":
            passed = [rng.random(len(eta)) > self._link[0](cut - eta) for cut in (-0.7, 0.0)]
            return passed[0] * (1 + passed[1])
        if getattr(self.family, "kind", "") == "adjacent":
            return (np.multiply.outer(eta, [0, 1, 2]) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1)
        if self.family.name == "ordinal":
            level = rng.random(len(eta))
            return sum(level > self._link[0](cut - eta) for cut in (-0.7, 0.5))
        noise = rng.gumbel if self.family.curve.name == "logit" else rng.normal
        return (np.multiply.outer(eta, [0, 0.5, 1]) + noise(size=(len(eta), 3))).argmax(axis=1)


def _draw(name, mean, trials, rng, positive):
    """From the family of this name. With `positive`, a count is at least 1."""
    simulators = {
        "gaussian": lambda: rng.normal(mean, 0.5),
        "student_t": lambda: mean + 0.5 * rng.standard_t(3, len(mean)),
        "gamma": lambda: rng.gamma(6, mean / 6),
        "inverse_gaussian": lambda: rng.wald(mean, 40),
        "tweedie": lambda: rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
        "compound_poisson": lambda: rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
        "beta": lambda: rng.beta(30 * mean, 30 * (1 - mean)).clip(1e-12, 1 - 1e-12),
        "betabinomial": lambda: rng.binomial(trials, rng.beta(5 * mean, 5 * (1 - mean))),
        "binomial": lambda: rng.binomial(trials, np.clip(mean, 0, 1)),
        "quasibinomial": lambda: rng.binomial(trials, np.clip(mean, 0, 1)),
    }
    if name in simulators:
        return simulators[name]()
    size = {"negbin": 2, "negbin1": mean / 1.5}.get(name)
    counts = scipy.stats.poisson(mean) if size is None else scipy.stats.nbinom(size, size / (size + mean))
    return counts.ppf(rng.uniform(counts.cdf(0), 1)) if positive else counts.rvs(random_state=rng)


def _with_each_link(kind, outcome="y"):
    return [Case(kind(link=link), outcome) for link in kind.links]


_TRIALS, _TABLE = "cbind(y, n - y)", "cbind(y0, y1, y2)"
_PLAIN = (lf.Gaussian, lf.StudentT, lf.Gamma, lf.Tweedie, lf.Poisson, lf.QuasiPoisson, lf.NegBin, lf.Binomial)
# These only combine parts that other cases test throughout, so they join the quicker tests of every link.
_VARIANTS = [
    Case(lf.Ordinal(dispersion="z")),
    Case(lf.Ordinal(kind="adjacent")),
    Case(lf.ZeroInflated("negbin1")),
    Case(lf.Truncated("poisson")),
    Case(lf.Truncated("negbin1")),
    Case(lf.ZeroInflated("betabinomial"), _TRIALS),
    Case(lf.ZeroInflated("poisson", zero_link="probit")),
    Case(lf.Hurdle("poisson", zero_link="cloglog")),
    Case(lf.Hurdle("negbin1")),
    Case(lf.Hurdle("beta")),
    Case(lf.Ordinal(kind="sequential", link="cloglog")),
    *(
        Case(kind(dispersion="z"))
        for kind in (lf.StudentT, lf.Gamma, lf.InverseGaussian, lf.NegBin1, lf.Beta, lf.CompoundPoisson)
    ),
    Case(lf.BetaBinomial(dispersion="z"), _TRIALS),
    Case(lf.ZeroInflated("negbin", dispersion="z")),
    Case(lf.Hurdle("gamma", dispersion="z")),
]

EVERY_FAMILY_AND_LINK = [
    *(case for kind in (*_PLAIN, lf.InverseGaussian, lf.Ordinal, lf.Multinomial) for case in _with_each_link(kind)),
    *_with_each_link(lf.QuasiBinomial, _TRIALS),
    *_with_each_link(lf.BetaBinomial, _TRIALS),
    Case(lf.Binomial(), _TRIALS),
    Case(lf.Ordinal(), _TABLE),
    Case(lf.Multinomial(), _TABLE),
    *(Case(kind(count)) for kind in (lf.ZeroInflated, lf.Hurdle) for count in ("poisson", "negbin")),
    *_with_each_link(lf.Beta),
    Case(lf.NegBin1()),
    Case(lf.CompoundPoisson()),
    Case(lf.Truncated("negbin")),
    Case(lf.ZeroInflated("binomial"), _TRIALS),
    Case(lf.Hurdle("gamma")),
    Case(lf.Ordinal(kind="sequential")),
    Case(lf.Gaussian(dispersion="z")),
    Case(lf.NegBin(dispersion="z")),
    *_VARIANTS,
]
EVERY_FAMILY = [
    case for case in EVERY_FAMILY_AND_LINK if case.family.curve.name == case.family.links[0] and case not in _VARIANTS
]
EVERY_LIKELIHOOD = [case for case in EVERY_FAMILY if case.has_likelihood]
CASES = {str(case): case for case in EVERY_FAMILY_AND_LINK}
