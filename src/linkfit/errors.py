"""Everything that linkfit raises or warns."""

import difflib
import sys
import warnings
from collections.abc import Iterable
from itertools import islice


class LinkfitError(Exception):
    """The base of every linkfit error."""


class DataError(LinkfitError, ValueError):
    """The data cannot be used as they are."""


class FormulaError(LinkfitError, ValueError):
    """A formula does not parse, or names something that does not exist."""


class OptionError(LinkfitError, ValueError):
    """An option has a value that it cannot take."""


class FitError(LinkfitError):
    """The model gives no trustworthy answer to what was asked."""


class ModelFileError(LinkfitError):
    """A model file is foreign, damaged, too large, or from a later release."""


class LinkfitWarning(UserWarning):
    """The base of every linkfit warning."""


class SeparationWarning(LinkfitWarning):
    """Some coefficients have no finite estimate."""


class BoundaryWarning(LinkfitWarning):
    """The maximum lies on the edge of the parameter space."""


class ConvergenceWarning(LinkfitWarning):
    """A sampler's draws failed their checks."""


def warn(message: str, category: type[LinkfitWarning] = LinkfitWarning) -> None:
    """Warn at the caller's own line, however deep in linkfit the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "linkfit":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], most: int = 6) -> str:
    """The first few items, quoted, for a message."""
    shown = [repr(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else the first few."""
    choices = list(known)
    by_text = {str(choice).casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), by_text, n=1)
    return f"Did you mean {by_text[nearest[0]]!r}?" if nearest else f"The choices are {listing(choices, 12)}."


def check_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not among an option's choices."""
    if value not in (known := list(choices)):
        raise OptionError(f"{option}={value!r} is not known. {suggestion(value, known)}")


def check_names(required: bool = False, **options: object) -> None:
    """Refuse an option that should be the name of a column."""
    for option, name in options.items():
        if not isinstance(name, str) and (required or name is not None):
            raise OptionError(f"{option}= takes the name of a column of the data, not {type(name).__name__}.")
