"""The flags that several commands share. One that is not given is absent, so that the defaults are Python's own."""

import argparse
from typing import Any

from linkfit.cli.lists import Marks, TermList, Words
from linkfit.cli.usage import Flag, FlagGroup

REPEATED: dict[str, Any] = {"action": "extend", "nargs": "+"}


def _count_or_column(word: str) -> int | str:
    return int(word) if word.isdecimal() else word


def plot_flag(kinds: str) -> Flag:
    return Flag("--plot", "KIND=FILE", f"write a .png, .svg or .pdf of {kinds}; may be repeated", **REPEATED)


QUADRATURE = Flag("--quadrature", "N", "Gauss-Hermite points for a group effect; 1 is Laplace", type=int)
THREADS = Flag("--threads", "N", "by default every core", type=int)
EXPONENTIATE = Flag("--exponentiate", None, "give odds or rate ratios")
UNKNOWN = Flag("--unknown", "NAME", "for a level that the fit never saw: error (default), missing or reference")
WEIGHTS = [
    Flag("--weights", "COLUMN", "prior weights"),
    Flag("--frequencies", "COLUMN", "how many times each row occurred"),
]
SANDWICH = [
    Flag("--cov", "NAME", "model (default), HC0, HC1 or HC3"),
    Flag("--cluster", "COLUMN", "cluster the standard errors; give it twice for two ways", action="append"),
]

FAMILY = FlagGroup(
    "family",
    "family",
    Flag(
        "--family",
        "NAME",
        "gaussian (default), student_t, gamma, inverse_gaussian, tweedie, compound_poisson, poisson, quasipoisson, "
        "negbin, negbin1, binomial, quasibinomial, betabinomial, beta, ordinal or multinomial; or truncated, "
        "zero_inflated or hurdle around one, as in truncated_negbin, zero_inflated_poisson or hurdle_gamma",
    ),
    Flag(
        "--link",
        "NAME",
        "identity, log, inverse, inverse_squared, sqrt, logit, probit, cloglog, loglog, cauchit or robit",
    ),
    Flag("--dispersion", "TERMS", "the model for the logarithm of the family's spread, such as 'age + (1 | site)'"),
    Flag("--kind", "NAME", "ordinal: cumulative (default), sequential or adjacent"),
    Flag("--order", "LABEL", "ordinal: the categories, lowest first", action=Words),
    Flag("--nonparallel", "TERM", "ordinal: terms with a slope for each cutpoint; alone, all of them", action=TermList),
    Flag("--reference", "LABEL", "multinomial: the category that the others are compared with"),
    Flag("--covariance", "NAME", "multinomial probit: independent (default) or free"),
    Flag("--max-categories", "N", "ordinal, multinomial: raise the limit", type=int),
    Flag("--theta", "X", "negbin: fix theta", type=float),
    Flag("--power", "X", "of the variance; by default 1.5 for tweedie, and estimated for compound_poisson", type=float),
    Flag("--df", "X", "student_t, robit: fix the degrees of freedom", type=float),
    Flag("--zero", "TERMS", "zero_inflated, hurdle: the model for a zero, such as 'age + sex'"),
    Flag("--zero-link", "NAME", "its link: logit (default), probit, cloglog, loglog or cauchit"),
)
PENALTY = FlagGroup(
    "penalty",
    "penalty",
    Flag("--penalty", "NAME", "lasso, ridge or elastic_net", option="name", choices=["lasso", "ridge", "elastic_net"]),
    Flag(
        "--strength", "X", "one, or several to choose from; by default a path is cross-validated", type=float, nargs="+"
    ),
    Flag("--l1-ratio", "P", "the lasso's share of the penalty; by default 0.5 for elastic_net", type=float),
    Flag(
        "--standardize",
        None,
        "scale the penalty to each column's spread (default)",
        action=argparse.BooleanOptionalAction,
    ),
    Flag("--free", "TERM", "terms that are not penalized", action=Words),
    Flag("--folds", "N", "by default 10; or the column that gives each row's fold", type=_count_or_column),
    Flag("--seed", "N", "of the division into folds", type=int),
)
SAMPLING = FlagGroup(
    "sampling",
    "verb",
    Flag("--prior", "NAME=PRIOR", "such as 'coef=Normal(0, 2.5)'; may be repeated", **REPEATED),
    Flag("--priors", "flat", "uniform priors, in place of weakly informative ones", choices=["flat"]),
    Flag("--chains", "N", "by default 4", type=int),
    Flag("--draws", "N", "kept from each chain; by default 1000", type=int),
    Flag("--warmup", "N", "steps of each chain that tune the sampler", type=int),
    Flag("--sampler", "NAME", "nuts (default) or metropolis"),
    Flag("--target-accept", "P", "the acceptance rate that NUTS aims for", type=float),
    Flag("--prior-only", None, "draw from the prior alone"),
    Flag("--seed", "N", "makes the draws repeatable", type=int),
)
READING = FlagGroup(
    "reading",
    "reading",
    Flag("--sheet", "NAME", "a workbook's sheet, or its position from 0"),
    Flag("--encoding", "NAME", "of text that is not UTF-8, such as cp1252"),
    Flag("--na", "MARK", "the marks of a missing value; alone, NA in text is a level", action=Marks),
    Flag("--delimiter", "CHARACTER", "between cells; or tab"),
    Flag("--decimal", "CHARACTER", "a point or a comma"),
)
PRESENTING = [
    EXPONENTIATE,
    Flag("--json", None, "print one JSON object in place of the summary"),
    Flag("--report", "FILE", "write an HTML report"),
    Flag("--labels", None, "name the rows and the groups in that report"),
]
OUTPUT = FlagGroup(
    "output",
    "output",
    *PRESENTING,
    Flag("--save", "FILE", "write the model, for linkfit predict and lf.load"),
    Flag("--save-data", None, "put the rows in that file too"),
)
