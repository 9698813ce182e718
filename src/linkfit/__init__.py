"""Regression on counts, proportions and categories.

>>> import linkfit as lf
>>> deaths = lf.datasets.load("vadeaths")
>>> lf.fit("Deaths ~ Age + Region + Sex", deaths, family="poisson", exposure="Population").summary()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from linkfit.errors import (
    BoundaryWarning,
    ConvergenceWarning,
    DataError,
    FitError,
    FormulaError,
    LinkfitError,
    LinkfitWarning,
    ModelFileError,
    OptionError,
    SeparationWarning,
)

# Loaded on first use, so that `linkfit --help` does not wait for NumPy and pandas.
_HOMES = {
    "api.compare": ("anova", "compare"),
    "api.fit": ("fit",),
    "api.fit_each": ("fit_each",),
    "api.meta": ("meta_analysis", "network_meta", "diagnostic_meta"),
    "api.sample": ("sample",),
    "api.pool": ("pool",),
    "api.paired": ("paired",),
    "api.rankings": ("rankings",),
    "data.files": ("read",),
    "families.base": ("Family",),
    "families.continuous": ("Gamma", "Gaussian", "StudentT"),
    "families.compound_poisson": ("CompoundPoisson",),
    "families.beta": ("Beta",),
    "families.negative_binomial": ("NegBin", "NegBin1"),
    "families.truncated": ("Truncated",),
    "families.counts": ("Poisson", "QuasiPoisson", "Tweedie"),
    "families.inverse_gaussian": ("InverseGaussian",),
    "families.links": ("Robit",),
    "families.multinomial": ("Multinomial",),
    "families.ordinal": ("Ordinal",),
    "families.proportions": ("BetaBinomial", "Binomial", "QuasiBinomial"),
    "families.zeros": ("Hurdle", "ZeroInflated"),
    "model.priors": (
        "LKJ",
        "Cauchy",
        "Exponential",
        "Flat",
        "FlatVariance",
        "GammaPrior",
        "HalfCauchy",
        "HalfNormal",
        "HalfStudentT",
        "LogNormal",
        "Normal",
        "StudentTPrior",
    ),
    "fitted": ("Fit", "Fits", "Pooled", "Posterior"),
    "present.side_by_side": ("table",),
    "ratings.fitted": ("PairedFit", "PairedPosterior"),
    "shrinkage.fitted": ("PenalizedFit",),
    "shrinkage.penalty": ("ElasticNet",),
    "api.load": ("load",),
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from linkfit import datasets
    from linkfit.api.compare import anova, compare
    from linkfit.api.fit import fit
    from linkfit.api.fit_each import fit_each
    from linkfit.api.load import load
    from linkfit.api.meta import diagnostic_meta, meta_analysis, network_meta
    from linkfit.api.paired import paired
    from linkfit.api.pool import pool
    from linkfit.api.rankings import rankings
    from linkfit.api.sample import sample
    from linkfit.data.files import read
    from linkfit.families.base import Family
    from linkfit.families.beta import Beta
    from linkfit.families.compound_poisson import CompoundPoisson
    from linkfit.families.continuous import Gamma, Gaussian, StudentT
    from linkfit.families.counts import Poisson, QuasiPoisson, Tweedie
    from linkfit.families.inverse_gaussian import InverseGaussian
    from linkfit.families.links import Robit
    from linkfit.families.multinomial import Multinomial
    from linkfit.families.negative_binomial import NegBin, NegBin1
    from linkfit.families.ordinal import Ordinal
    from linkfit.families.proportions import BetaBinomial, Binomial, QuasiBinomial
    from linkfit.families.truncated import Truncated
    from linkfit.families.zeros import Hurdle, ZeroInflated
    from linkfit.fitted import Fit, Fits, Pooled, Posterior
    from linkfit.model.priors import (
        LKJ,
        Cauchy,
        Exponential,
        Flat,
        FlatVariance,
        GammaPrior,
        HalfCauchy,
        HalfNormal,
        HalfStudentT,
        LogNormal,
        Normal,
        StudentTPrior,
    )
    from linkfit.present.side_by_side import table
    from linkfit.ratings.fitted import PairedFit, PairedPosterior
    from linkfit.shrinkage.fitted import PenalizedFit
    from linkfit.shrinkage.penalty import ElasticNet


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("linkfit.datasets")
    if name not in _MODULES:
        raise AttributeError(f"module 'linkfit' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"linkfit.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__


__all__ = ["datasets", *_MODULES, *(name for name in globals() if name.endswith(("Error", "Warning")))]
