"""Whether two models were fitted to the same outcomes, as they must be for their likelihoods to be compared."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.fingerprints import Fingerprint
from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.errors import FitError
from linkfit.families.base import Family
from linkfit.model.problem import Problem
from linkfit.model.two_models import sum_over_pairs
from linkfit.numerics.types import Array


def check_same_rows(first: Problem, second: Problem, recoded: bool = False) -> None:
    """Refuse other rows, outcomes or weights. If `recoded`, the two families may each code the outcome their way."""
    if (first.data_summary.rows, first.data_summary.nobs) != (second.data_summary.rows, second.data_summary.nobs):
        raise FitError(
            f"The fits are on different rows: {first.data_summary.nobs:,.0f} and {second.data_summary.nobs:,.0f}. "
            "Drop the rows that have a missing value in either model, and fit both again."
        )
    if isinstance(first.raw, Whole) and isinstance(second.raw, Whole):
        one, other = first.raw.part.data, second.raw.part.data
        same = len(one) == len(other) and all(np.all(a == b) for a, b in zip(one, other, strict=True))
    else:  # the two may be split differently, and their rows must stay where they are
        same = first.raw.reduce(_fingerprint) == second.raw.reduce(_fingerprint)
    if not same and recoded:
        matches = sum_over_pairs(partial(_matches, first.family, second.family), first, second)
        same = all(each is not None for each in matches) and _is_one_to_one(np.concatenate(matches))
    if not same:
        raise FitError("The fits are on different rows, outcomes or weights, so their likelihoods cannot be compared.")


def _matches(first: Family, second: Family, one: Batch, other: Batch) -> list[Any]:
    """One item: None if the rows differ, and otherwise the pairs of category codes that meet, as complex numbers."""
    mine, theirs = ([np.broadcast_to(column, one.design.rows) for column in batch.data] for batch in (one, other))
    if not all(np.array_equal(a, b) for a, b in zip(mine[-2:], theirs[-2:], strict=True)):
        return [None]
    fewer, more = sorted((mine[:-2], theirs[:-2]), key=len)
    have_categories = first.has_trials and second.has_trials
    if have_categories and len(more) == 1:
        return [pd.unique(fewer[0] + 1j * more[0])]
    if have_categories and len(fewer) == 1:  # labels, against counts that must then be of one trial each
        are_single = np.allclose(np.max(more, axis=0), 1) and np.allclose(sum(more), 1)
        return [pd.unique(fewer[0] + 1j * np.argmax(more, axis=0)) if are_single else None]
    # Counts may come in another order, and one count with its trials or without.
    tolerance = 1e-3 * (len(more) > 1)  # of counts made from rounded proportions
    found = all(any(np.allclose(column, each, atol=tolerance) for each in more) for column in fewer)
    same_trials = not have_categories or np.allclose(sum(fewer), sum(more), atol=tolerance)
    return [np.empty(0) if found and same_trials else None]


def _is_one_to_one(matches: Array) -> bool:
    return len(np.unique(matches)) == len(np.unique(matches.real)) == len(np.unique(matches.imag))


def _fingerprint(batch: Batch) -> Fingerprint:
    zeros = np.zeros(batch.design.rows)
    return Fingerprint.of_columns(len(zeros), (zeros + column for column in batch.data))
