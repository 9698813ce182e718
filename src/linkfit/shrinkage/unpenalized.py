"""The part of a penalized model that has no penalty. Only there can columns be aliased, or the outcome separated."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.design.design import Design
from linkfit.engines.newton import Search
from linkfit.engines.separation import Separation
from linkfit.engines.single_level.maximum import maximize
from linkfit.inference.estimability import find_null_direction
from linkfit.inference.estimate import BaseEstimate
from linkfit.model.identification import Basis
from linkfit.model.model import Model
from linkfit.model.predictors import Predictor
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_OFF_CENTRE = 100  # a column's mean, in standard deviations, from which its products would lose digits


@dataclass(frozen=True)
class UnpenalizedModel(Model):
    """A model without its penalized terms."""

    @cached_property
    def predictors(self) -> list[Predictor]:
        return [replace(each, terms=tuple(t for t in each.terms if not t.is_shrunk)) for each in super().predictors]


class UnpenalizedFit(NamedTuple):
    """The maximum with every penalized coefficient at 0, in the whole model's positions."""

    estimate: BaseEstimate  # in which every penalized coefficient counts as estimated
    parameters: Array
    search: Search  # its free parameters are the unpenalized ones that are left to vary


def is_penalized(model: Model) -> Array:
    """Marks the penalized coefficients."""
    table = model.parameter_table
    return table.mask([block for block in table.blocks if block.term.is_shrunk])


def penalized_positions(model: Model) -> Array:
    return np.sort(model.parameter_table.positions[is_penalized(model)])


def fit_unpenalized(problem: Problem) -> UnpenalizedFit:
    """Fit the free terms alone, and put the answer in the positions of the whole model."""
    model, table = problem.model, problem.parameter_table
    part = problem.remodelled(UnpenalizedModel(**{field.name: getattr(model, field.name) for field in fields(model)}))
    maximum, penalized = maximize(part), penalized_positions(model)
    kept = np.delete(np.arange(table.size), penalized)  # a penalized term has no position but its coefficients'
    embedding = scipy.sparse.eye_array(table.size, format="csc")[:, kept]
    separation, null_direction, basis = maximum.separation, find_null_direction(part), part.identified.basis
    if separation is not None:
        separation = Separation(embedding @ separation.direction, embedding @ separation.edges)
    estimated = np.ones(table.size, bool)
    estimated[kept] = part.identified.free
    basis = Basis(kept[basis.replaced], embedding @ basis.changes, basis.equations)
    estimate = BaseEstimate(
        model,
        basis,
        estimated,
        separation,
        null_direction=None if null_direction is None else embedding @ null_direction,
    )
    search = Search(embedding @ maximum.search.free != 0, maximum.search.unit, table.constants)
    return UnpenalizedFit(estimate, embedding @ maximum.parameters, search)


def centred(basis: Basis, design: Design, penalized: Array, means: Array, sd: Array) -> Basis:
    """The basis in which penalized columns far from 0, such as dates, are centred. That moves only intercepts."""
    constants, dense = [], []  # of each predictor, the positions and values of its constant columns; and all dense ones
    for start, matrix in zip(design.starts, design.matrices, strict=False):
        columns = zip(start + matrix.panel.positions, matrix.panel.columns, strict=True)
        constants.append([(position, value) for position, value in columns if isinstance(value, float)])
        dense.append(start + matrix.panel.positions)
    is_far = (abs(means) > _OFF_CENTRE * sd) & (sd > 0)
    far = penalized[is_far[penalized] & np.isin(penalized, np.concatenate(dense))]
    changes = np.zeros((design.size, len(far)))
    for column, owner in enumerate(np.searchsorted(design.starts, far, "right") - 1):
        for equation in (equation for equation in basis.equations if owner in equation):
            for position, value in [each for j in equation for each in constants[j]][:1]:
                changes[position, column] = -means[far[column]] / value
    return Basis(np.append(basis.replaced, far), np.hstack([basis.changes, changes]), basis.equations)
