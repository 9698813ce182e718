"""What a scenario declares, and what its simulations add up to."""

import time
import warnings
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import linkfit as lf

LEVEL = 0.05
LOWEST, HIGHEST = 0.03, 0.075  # the rates that pass
MOST_REFUSED = 0.05  # the share of the data sets that may get an error in place of an answer
ERROR_TOLERANCE = 0.055  # on the ratio of the standard errors to the spread of the estimates


class Trial(NamedTuple):
    """What one simulated data set gave.

    `alarms` says for each test whether it rejected a true hypothesis, or for an interval whether it missed the truth.
    An array stands for several alike, such as one for each slope. `misses` are estimates less their true values, and
    `se` their standard errors.
    """

    alarms: Mapping[str, Any]
    misses: Sequence[float] = ()
    se: Sequence[float] = ()


def of_coefficients(fit: Any, truth: Mapping[Any, float], **alarms: Any) -> Trial:
    """The trial of these coefficients' 95% intervals, with any other alarms."""
    table = fit.tidy()
    rows = table.index.get_indexer(list(truth))
    assert (rows >= 0).all(), f"Some of {list(truth)} are not coefficients."
    estimate, se, lower, upper = (table[name].to_numpy()[rows] for name in ("estimate", "se", "lower", "upper"))
    values = np.array(list(truth.values()))
    return Trial({"coefficients": (values < lower) | (values > upper), **alarms}, estimate - values, se)


def rejects(pvalue: Any) -> Any:
    return np.asarray(pvalue) < LEVEL


@dataclass(frozen=True)
class Scenario:
    """A true model and a size of sample. `trial` draws a data set from the generator, and analyses it.

    It goes to other processes, so it must be a function of its module, or a `partial` of one.
    """

    name: str
    trial: Callable[[np.random.Generator], Trial]
    replicates: int = 1000
    conservative: Collection[str] = ()  # the alarms that by construction may be rarer than the level
    too_small: Collection[str] = ()  # those that may be commoner, because the summary says that the sample is too small
    # The replicates with which the tests compare the errors with the estimates' spread. They should give 1,500
    # estimates or more, at an ordinary size of sample.
    quick: int = 0

    def run(self, replicates: Sequence[int]) -> list[Trial | None]:
        """Each replicate has its own seed, so how they are shared out changes nothing. None stands for a refusal."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lf.LinkfitWarning)
            return [self._attempt(np.random.default_rng([zlib.crc32(self.name.encode()), i])) for i in replicates]

    def timed(self, replicates: Sequence[int]) -> tuple[list[Trial | None], float]:
        """`run`, and its seconds of processor time."""
        start = time.process_time()
        return self.run(replicates), time.process_time() - start

    def _attempt(self, rng: np.random.Generator) -> Trial | None:
        try:
            return self.trial(rng)
        except (lf.FitError, lf.DataError):
            return None


class Rate(NamedTuple):
    """How often one test of one scenario raised a false alarm."""

    test: str
    rate: float
    passed: bool
    note: str


def rates(scenario: Scenario, trials: Sequence[Trial | None]) -> list[Rate]:
    answered = [trial for trial in trials if trial is not None]
    refused = 1 - len(answered) / len(trials)
    if refused > MOST_REFUSED:
        return [Rate("any answer", refused, False, "refused")]
    found = []
    for test in dict.fromkeys(test for trial in answered for test in trial.alarms):
        rate = float(np.mean([np.mean(trial.alarms[test]) for trial in answered if test in trial.alarms]))
        is_low, is_high = rate < LOWEST, rate > HIGHEST
        excuses = {
            "conservative by construction": is_low and test in scenario.conservative,
            "the summary says that the sample is too small": is_high and test in scenario.too_small,
        }
        note = next((text for text, applies in excuses.items() if applies), "")
        found.append(Rate(test, rate, bool(note) or not (is_low or is_high), note))
    return found


def error_ratio(trials: Sequence[Trial | None]) -> float:
    """The typical standard error over the estimates' typical distance from the truth, averaged over the estimates."""
    misses, se = (np.array([getattr(trial, name) for trial in trials if trial], float) for name in ("misses", "se"))
    return float(np.mean(np.sqrt(np.mean(se**2, axis=0) / np.mean(misses**2, axis=0))))
