"""A fit's constants, such as theta or sigma, as they are reported."""

import numpy as np

from linkfit.engines.separation import signs
from linkfit.inference.estimate import Estimate


def reported_constants(estimate: Estimate) -> dict[str, float]:
    """Each on its own scale. One that is at a limit, alone or along with coefficients, is the end of its range."""
    family, positions = estimate.model.family, estimate.model.parameter_table.constants
    predictors = estimate.parameters[positions]
    for k, parameter in enumerate(family.constants):
        if limit := parameter.limit_at(predictors[k]):
            predictors[k] = limit.side * np.inf
    if estimate.separation is not None and len(positions):
        predictors += signs(estimate.separation.edges.tocsr()[positions])
    return {name: float(value) for name, value in family.report_constants(list(predictors)).items()}
