"""Refuse an option that a verb does not have, and say how we spell it."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from linkfit.errors import OptionError, suggestion
from linkfit.results.settings import SamplerSettings

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# The names of options in R and statsmodels, and ours for the same thing.
_OUR_OPTIONS = {
    "dispformula": "dispersion",
    "scale": "dispersion",
    "nAGQ": "quadrature",
    "freq_weights": "frequencies",
    "var_weights": "weights",
    "sample_weight": "weights",
    "cov_type": "cov",
    "vcov": "cov",
    "ids": "cluster",
    "prior": "priors",
    "iter": "draws",
    "tune": "warmup",
    "cores": "threads",
    "random_state": "seed",
    "adapt_delta": "target_accept",
    "yi": "estimate",
    "sei": "se",
    "vi": "variance",
    "mods": "moderators",
    "slab": "study",
}
_ELSEWHERE = {
    "offset": "Put offset(x) in the formula, or give exposure= for log(x).",
    "ziformula": "Give family=lf.ZeroInflated(family, zero='x').",
    "nominal": "Give family=lf.Ordinal(nonparallel=['x']).",
    "contrasts": "Write C(x, reference='b') in the formula.",
    "REML": "Give method='reml' or method='ml'.",
    **dict.fromkeys(("random", "groups", "re_formula"), "Write (1 | group) in the formula."),
    # The nearest spelling would mislead here: weights= takes a survey's weights for counts.
    **dict.fromkeys(
        ("sampling_weights", "strata", "cov", "cluster", "method", "penalty", "stream"), "Use lf.fit, which has it."
    ),
}


def checks_options(verb: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Make an unknown keyword an `OptionError` that offers the right one."""
    known = list(inspect.signature(verb).parameters)
    if known[-1] == "sampling":  # a verb's **sampling takes the settings of the sampler
        known[-1:] = SamplerSettings._fields

    @wraps(verb)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        for option in options:
            if option not in known:
                ours = _OUR_OPTIONS.get(option)
                advice = f"Write {ours}=." if ours in known else _ELSEWHERE.get(option) or suggestion(option, known)
                raise OptionError(f"{verb.__name__}() has no option {option}=. {advice}")
        return verb(*arguments, **options)

    return checked
