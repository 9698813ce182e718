"""Families: for each kind of outcome, the mathematics of one row."""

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
from linkfit.families.zeros import Hurdle, ZeroInflated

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


def find_family(family: Family | type[Family] | str, link: Link | str | None = None) -> Family:
    """The family that a verb's `family=` and `link=` stand for."""
    if isinstance(family, str) and family.lower() in FAMILIES:
        family = FAMILIES[family.lower()]
    if isinstance(family, type) and issubclass(family, Family):
        family = family()
    if not isinstance(family, Family):
        raise OptionError(f"There is no family {family!r}. {suggestion(family, FAMILIES)}")
    if link is None:
        return family
    linked = replace(family, link=link)
    if family.link is not None and linked.curve != family.curve:
        raise OptionError(f"The link is given twice: {family.curve} in the family, and {linked.curve} as link=.")
    return linked
