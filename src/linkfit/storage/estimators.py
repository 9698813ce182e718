"""A fit's method and estimator of the covariance, as fields of its record."""

from dataclasses import replace
from typing import Any

from linkfit.inference.estimators.methods import find_errors, find_method
from linkfit.inference.estimators.multilevel import MarginalLikelihood
from linkfit.inference.estimators.sandwiches import Clustered, RowSandwich
from linkfit.inference.estimators.solution import Estimator
from linkfit.inference.estimators.survey_design import SurveyDesign
from linkfit.model.specification import Specification
from linkfit.storage.schema import FitRecord


def store_estimator(estimator: Estimator) -> dict[str, Any]:
    method, errors = estimator
    fields: dict[str, Any] = {"method": method.name, "cov": errors.name}
    if isinstance(method, MarginalLikelihood):
        fields["quadrature"] = method.quadrature
    if isinstance(errors, Clustered):
        fields["clusters"] = errors.clusters
    if isinstance(errors, SurveyDesign):
        fields |= {"clusters": [errors.clusters], "strata": errors.strata}
    if isinstance(errors, RowSandwich):
        fields["fractional_weights"] = errors.for_fractional_weights
    return fields


def restore_estimator(record: FitRecord, spec: Specification) -> Estimator:
    errors = find_errors(spec, record.cov)
    if isinstance(errors, Clustered):
        errors = replace(errors, clusters=tuple(record.clusters))
    if isinstance(errors, SurveyDesign):
        errors = SurveyDesign(sum(record.clusters), record.strata)
    if isinstance(errors, RowSandwich):
        errors = replace(errors, for_fractional_weights=record.fractional_weights)
    return Estimator(find_method(spec, record.method, record.quadrature), errors)
