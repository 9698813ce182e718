"""Families: for each kind of outcome, the mathematics of one row."""

from collections.abc import Iterable
from dataclasses import replace

from linkfit.errors import OptionError, suggestion
from linkfit.families.base import Family
from linkfit.families.continuous import Gamma, Gaussian, StudentT
from linkfit.families.counts import NegBin, Poisson, QuasiPoisson, Tweedie
from linkfit.families.inverse_gaussian import InverseGaussian
from linkfit.families.links import Link
from linkfit.families.multinomial import Multinomial
from linkfit.families.ordinal import Ordinal
from linkfit.families.proportions import BetaBinomial, Binomial, QuasiBinomial
from linkfit.families.zeros import Hurdle, ZeroInflated, ZeroModel

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        StudentT,
        Gamma,
        InverseGaussian,
        Tweedie,
        Poisson,
        QuasiPoisson,
        NegBin,
        ZeroInflated,
        Hurdle,
        Binomial,
        QuasiBinomial,
        BetaBinomial,
        Ordinal,
        Multinomial,
    )
}
# A zero model with its count family, as one name.
COMPOUNDS: dict[str, tuple[type[ZeroModel], type[Family]]] = {
    f"{kind.name}_{count.name}": (kind, count) for kind in (ZeroInflated, Hurdle) for count in (Poisson, NegBin)
}
# Names from elsewhere, for which the nearest spelling would mislead.
_MEANT = {
    **dict.fromkeys(("logit", "logistic", "bernoulli"), "family='binomial'"),
    **dict.fromkeys(("negative_binomial", "negativebinomial", "negative.binomial", "nbinom2"), "family='negbin'"),
    "probit": "family='binomial' with link='probit'",
    "normal": "family='gaussian'",
}


def with_likelihood(names: Iterable[str]) -> list[str]:
    """These families but the quasi-likelihoods, which take no group terms and have no posterior."""
    return [name for name in names if not FAMILIES.get(name, Family).is_quasi]


def no_such_family(name: object) -> str:
    """The message for an unknown name."""
    meant = _MEANT.get(str(name).lower())
    return f"There is no family {name!r}. " + (f"Use {meant}." if meant else suggestion(name, [*FAMILIES, *COMPOUNDS]))


def find_family(family: Family | type[Family] | str, link: Link | str | None = None) -> Family:
    """The family that a verb's `family=` and `link=` stand for."""
    if isinstance(family, str) and family.lower() in FAMILIES:
        family = FAMILIES[family.lower()]
    if isinstance(family, str) and family.lower() in COMPOUNDS:
        outer, count = COMPOUNDS[family.lower()]
        family = outer(count())
    if isinstance(family, type) and issubclass(family, Family):
        family = family()
    if not isinstance(family, Family):
        raise OptionError(no_such_family(family))
    if link is None:
        return family
    linked = replace(family, link=link)
    if family.link is not None and linked.curve != family.curve:
        raise OptionError(f"The link is given twice: {family.curve} in the family, and {linked.curve} as link=.")
    return linked
