"""Families: for each kind of outcome, the mathematics of one row."""

from collections.abc import Iterable
from dataclasses import replace

from linkfit.errors import OptionError, suggestion
from linkfit.families.base import Family
from linkfit.families.beta import Beta
from linkfit.families.compound_poisson import CompoundPoisson
from linkfit.families.continuous import Gamma, Gaussian, StudentT
from linkfit.families.counts import Poisson, QuasiPoisson, Tweedie
from linkfit.families.inverse_gaussian import InverseGaussian
from linkfit.families.links import Link
from linkfit.families.multinomial import Multinomial
from linkfit.families.negative_binomial import NegBin, NegBin1
from linkfit.families.ordinal import Ordinal
from linkfit.families.proportions import BetaBinomial, Binomial, QuasiBinomial
from linkfit.families.truncated import Truncated
from linkfit.families.wrapper import Wrapper
from linkfit.families.zeros import Hurdle, ZeroInflated

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        StudentT,
        Gamma,
        InverseGaussian,
        Tweedie,
        CompoundPoisson,
        Poisson,
        QuasiPoisson,
        NegBin,
        NegBin1,
        Truncated,
        ZeroInflated,
        Hurdle,
        Binomial,
        QuasiBinomial,
        BetaBinomial,
        Beta,
        Ordinal,
        Multinomial,
    )
}
# A wrapper with the family inside it, as one name.
COMPOUNDS: dict[str, tuple[type[Wrapper], type[Family]]] = {
    f"{outer.name}_{inner.name}": (outer, inner) for outer in (Truncated, ZeroInflated, Hurdle) for inner in outer.wraps
}
# Names from R and elsewhere, for which the nearest spelling would mislead. Dots are read as underscores.
_MEANT = {
    name: meant
    for names, meant in {
        "logit logistic bernoulli": "family='binomial'",
        "probit": "family='binomial' with link='probit'",
        "normal ols": "family='gaussian'",
        "negative_binomial negativebinomial negbinomial nbinom nbinom2 negbin2 nb nb2": "family='negbin'",
        "nbinom1 nb1": "family='negbin1'",
        "geometric": "family=lf.NegBin(theta=1)",
        "beta_family betar betareg": "family='beta'",
        "beta_binomial": "family='betabinomial'",
        "inverse_gaussian": "family='inverse_gaussian'",
        "t t_family student scat": "family='student_t'",
        "tw": "family='compound_poisson'",
        "lognormal": "family='gaussian' with log(y) as the outcome",
        "truncated_nbinom2 ztnb": "family='truncated_negbin'",
        "truncated_nbinom1": "family='truncated_negbin1'",
        "ztp pospoisson": "family='truncated_poisson'",
        "zip": "family='zero_inflated_poisson'",
        "zinb zero_inflated_negbinomial": "family='zero_inflated_negbin'",
        "hurdle_negbinomial": "family='hurdle_negbin'",
        "zigamma": "family='hurdle_gamma'",
        "zero_inflated_beta": "family='hurdle_beta'",
        "cumulative ocat polr clm": "family='ordinal'",
        "sequential sratio cratio": "family=lf.Ordinal(kind='sequential')",
        "adjacent acat": "family=lf.Ordinal(kind='adjacent')",
        "categorical multinom": "family='multinomial'",
        "gaulss": "family='gaussian' with dispersion=",
    }.items()
    for name in names.split()
}


def with_likelihood(names: Iterable[str]) -> list[str]:
    """These families but the quasi-likelihoods, which take no group terms and have no posterior."""
    return [name for name in names if not FAMILIES.get(name, Family).is_quasi]


def no_such_family(name: object) -> str:
    """The message for an unknown name."""
    meant = _MEANT.get(str(name).lower().removesuffix("()").replace(".", "_"))
    return f"There is no family {name!r}. " + (f"Use {meant}." if meant else suggestion(name, [*FAMILIES, *COMPOUNDS]))


def find_family(
    family: Family | type[Family] | str, link: Link | str | None = None, dispersion: str | None = None
) -> Family:
    """The family that a verb's `family=`, `link=` and `dispersion=` stand for."""
    if isinstance(family, str) and family.lower() in FAMILIES:
        family = FAMILIES[family.lower()]
    if isinstance(family, str) and family.lower() in COMPOUNDS:
        outer, inner = COMPOUNDS[family.lower()]
        family = outer(inner())
    if isinstance(family, type) and issubclass(family, Family):
        family = family()
    if not isinstance(family, Family):
        raise OptionError(no_such_family(family))
    family = family.with_link(link)
    return family if dispersion is None else replace(family, dispersion=dispersion)
