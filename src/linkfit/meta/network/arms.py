"""The table of a network's arms: `study`, `treatment`, and the parts of its measure, one arm to a row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from linkfit import limits
from linkfit.data.labels import Label
from linkfit.data.sources import Source
from linkfit.errors import DataError, listing
from linkfit.families.categories import find_category
from linkfit.meta.measures import BINOMIAL, Measure
from linkfit.meta.reading import StudyRows, categories
from linkfit.model.omissions import Omissions
from linkfit.numerics.types import Array


def read_arms(
    source: Source, study: str, treatment: str, arm: Sequence[str], measure: Measure
) -> tuple[pd.DataFrame, Omissions]:
    """An arm with a missing value is left out, and so is its study if that leaves it only one."""
    rows = StudyRows.read(source, study, [treatment, *arm], [treatment])
    columns = {"study": categories(rows.table, study), "treatment": categories(rows.table, treatment)}
    arms = pd.DataFrame(columns | dict(zip(measure.parts, rows.arm(arm, measure.parts), strict=True)), rows.table.index)
    if (repeated := arms.duplicated(["study", "treatment"]).to_numpy()).any():
        at = int(repeated.argmax())
        raise DataError(
            f"The treatment {columns['treatment'].tolist()[at]!r} occurs again in {rows.table.locate(at)}. "
            "Merge the two arms, or give each its own name."
        )
    if (alone := np.bincount(columns["study"].codes)[columns["study"].codes] == 1).any():
        listed = categories(source.table([study], [study]), study).value_counts()
        for at in np.flatnonzero(alone).tolist():
            if listed[rows.names[at]] == 1:
                raise DataError(
                    f"A network needs two arms or more in each study, but {rows.table.locate(at)} has only "
                    f"{columns['treatment'].tolist()[at]!r}. Add its other arms, or drop it."
                )
    if alone.all():
        raise DataError("No study has two arms with no missing value.")
    return chosen_arms(arms, ~alone), replace(rows.omitted, missing=rows.omitted.missing + int(alone.sum()))


def chosen_arms(arms: pd.DataFrame, chosen: Array) -> pd.DataFrame:
    """These rows, with only the studies that they are of. Every treatment stays a category."""
    arms = arms[chosen]
    return arms.assign(study=arms["study"].cat.remove_unused_categories())


def ordered_treatments(arms: pd.DataFrame, reference: Label | None) -> tuple[Label, ...]:
    """The reference first, which by default is the treatment in most studies."""
    treatments = arms["treatment"].cat.categories.tolist()
    if len(treatments) > limits.TREATMENTS:
        raise DataError(
            f"The network has {len(treatments):,} treatments, and the limit is {limits.TREATMENTS}. "
            "See that treatment= names the right column, or merge doses."
        )
    if reference is None:
        first = treatments[int(np.bincount(arms["treatment"].cat.codes).argmax())]
    else:
        first = find_category(reference, treatments, f"No arm has the reference treatment {reference!r}.")
    return (first, *(each for each in treatments if each != first))


def incidence(arms: pd.DataFrame, treatments: Sequence[Label]) -> Array:
    """(studies, treatments): 1 where the study has the treatment."""
    found = np.zeros((len(arms["study"].cat.categories), len(treatments)), np.int64)
    found[arms["study"].cat.codes, treatment_codes(arms, treatments)] = 1
    return found


def treatment_codes(arms: pd.DataFrame, treatments: Sequence[Label]) -> Array:
    return np.array([treatments.index(each) for each in arms["treatment"].cat.categories])[arms["treatment"].cat.codes]


def comparison_counts(arms: pd.DataFrame, treatments: Sequence[Label]) -> Array:
    """(treatments, treatments): how many studies have both."""
    found = incidence(arms, treatments)
    return found.T @ found


def check_connected(arms: pd.DataFrame, treatments: Sequence[Label], remark: str = "") -> None:
    components = scipy.sparse.csgraph.connected_components(comparison_counts(arms, treatments), directed=False)[1]
    if cut_off := [each for each, component in zip(treatments, components, strict=True) if component != components[0]]:
        raise DataError(
            f"No chain of studies links {listing(cut_off, 12)} to {treatments[0]!r}{remark}, so they cannot be "
            "compared with it. Analyse each part of the network alone."
        )


def zero_cells(arms: pd.DataFrame, measure: Measure) -> tuple[Array, Array]:
    """Marks the arms of studies that have an empty cell, and of those that say nothing of a ratio."""
    codes = arms["study"].cat.codes.to_numpy()
    if not measure.has_counts:
        return np.zeros(len(arms), bool), np.zeros(len(arms), bool)
    events, sizes = arms[list(measure.parts)].to_numpy().T
    extremes = (events == 0, (events == sizes) & (measure.parts == BINOMIAL))
    shares = np.array([np.bincount(codes, marks) / np.bincount(codes) for marks in extremes])
    largest = shares.max(axis=0)[codes]
    return largest > 0, (largest == 1) & measure.is_ratio


def arm_values(arms: pd.DataFrame, measure: Measure) -> tuple[Array, Array]:
    """Each arm's value and its variance, with 0.5 added to every cell of a study that has an empty one."""
    assert measure.by_arm is not None
    parts = arms[list(measure.parts)].to_numpy().T[None]
    values, variances = measure.by_arm(measure.corrected(parts, zero_cells(arms, measure)[0]))
    return values[0], variances[0]
