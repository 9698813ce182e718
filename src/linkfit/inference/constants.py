"""A fit's constants, such as theta or sigma, as they are reported, and the simpler models at their limits."""

import numpy as np

from linkfit.data.labels import Label
from linkfit.engines.separation import signs
from linkfit.inference.estimate import Estimate
from linkfit.numerics.types import Array


def reported_constants(estimate: Estimate) -> dict[str, float]:
    """Each constant on its own scale. One at a limit, alone or with coefficients, is the end of its range."""
    family, positions = estimate.model.family, estimate.model.parameter_table.constants
    predictors = estimate.parameters[positions]
    for k, parameter in enumerate(family.constants):
        if limit := parameter.limit_at(predictors[k]):
            predictors[k] = limit.side * np.inf
    if estimate.separation is not None and len(positions):
        predictors += signs(estimate.separation.edges.tocsr()[positions])
    return {name: float(value) for name, value in family.report_constants(list(predictors)).items()}


def simpler_model(estimate: Estimate) -> str:
    """If the coefficients' infinite limits mean a simpler model rather than separation, why."""
    family, table, limits = estimate.model.family, estimate.model.parameter_table, estimate.limits()
    infinite: dict[Label, Array] = {}
    for j, parameter in enumerate(family.modelled):
        marked = table.mask([block for block in table.blocks if block.predictor == j]) & (limits != 0)
        infinite |= {parameter.name: limits[marked]} if marked.any() else {}
    if family.dispersion is not None and infinite.keys() == {spread := family.auxiliary[0].name}:
        return f"in some rows {spread} is at an end of its range"
    return family.explain_limit(infinite, reported_constants(estimate))
