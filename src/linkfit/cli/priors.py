"""`--prior 'coef=Normal(0, 2.5)'`, read as a name and numbers and never run."""

import re
from collections.abc import Sequence
from inspect import signature

from linkfit.cli.usage import UsageError
from linkfit.errors import suggestion
from linkfit.model.priors import PRIORS, Prior

# The name is greedy, since it may hold "=" itself, as in C(x, reference="b")[T.a].
_SETTING = re.compile(r"(?P<name>.+)=\s*(lf\.)?(?P<kind>[A-Za-z]+)\s*(\((?P<arguments>[^()]*)\))?\s*")
# No family can be meant here, so StudentT and Gamma need no suffix.
_KINDS = {word.lower(): kind for name, kind in PRIORS.items() for word in (name, name.removesuffix("Prior"))}


def read_priors(settings: Sequence[str]) -> dict[str, Prior]:
    priors = {}
    for setting in settings:
        if not (found := _SETTING.fullmatch(setting)):
            raise UsageError(f"--prior takes a name and a distribution, as in 'coef=Normal(0, 2.5)', not {setting!r}.")
        if (name := found["name"].strip()) in priors:
            raise UsageError(f"--prior names {name!r} twice. Keep one.")
        priors[name] = _distribution(found["kind"], found["arguments"] or "")
    return priors


def _distribution(name: str, arguments: str) -> Prior:
    if (kind := _KINDS.get(name.lower())) is None:
        raise UsageError(f"There is no prior {name!r}. {suggestion(name, PRIORS)}")
    pieces = [piece.rpartition("=") for piece in arguments.split(",")] if arguments.strip() else []
    try:
        positional = [float(value) for key, _, value in pieces if not key]
        given = signature(kind).bind(*positional, **{key.strip(): float(value) for key, _, value in pieces if key})
    except (TypeError, ValueError):
        form = f"{name}({', '.join(signature(kind).parameters)})"
        raise UsageError(f"Write the prior as {form}, with plain numbers, not as {name}({arguments}).") from None
    return kind(*given.args, **given.kwargs)
