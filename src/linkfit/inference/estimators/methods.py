"""From the options `method=`, `cov=` and `cluster=` to the objects that they name. No other file reads that text."""

import numpy as np

from linkfit.errors import OptionError, check_choice
from linkfit.inference.estimators.multilevel import MarginalLikelihood, RestrictedLikelihood
from linkfit.inference.estimators.sandwiches import Clustered, RowSandwich, has_fractional_weights
from linkfit.inference.estimators.single_level import Firth, MaximumLikelihood, PoissonForm
from linkfit.inference.estimators.smooths import MarginalSmoothing, RestrictedSmoothing
from linkfit.inference.estimators.solution import CovarianceEstimator, Estimator, Method
from linkfit.inference.estimators.survey_design import SurveyDesign
from linkfit.model.problem import Problem
from linkfit.model.specification import Specification

_SINGLE_LEVEL: dict[str, Method] = {method.name: method for method in (MaximumLikelihood(), Firth(), PoissonForm())}
_MULTILEVEL = {kind.name: kind for kind in (MarginalLikelihood, RestrictedLikelihood)}
_SMOOTHING = {kind.name: kind for kind in (RestrictedSmoothing, MarginalSmoothing)}
_COVARIANCES = (None, "model", "HC0", "HC1", "HC3")


def find_method(spec: Specification, name: str | None = None, quadrature: int | None = None) -> Method:
    """The method of this name for such a model. It needs no rows, so a bad option is refused before they are read."""
    if name is None:  # maximum likelihood understates the spreads where the groups are few
        name = "reml" if spec.smooths or (spec.bars and spec.family.is_linear_normal) else "ml"
    check_choice("method", name, _SINGLE_LEVEL | _MULTILEVEL)
    if quadrature is not None and not (isinstance(quadrature, int | np.integer) and quadrature >= 1):
        raise OptionError(f"quadrature must be a whole number of points, 1 for Laplace, not {quadrature!r}.")
    if spec.smooths:
        if name not in _SMOOTHING:
            raise OptionError(
                f"method={name!r} takes no smooths. Use 'reml' or 'ml', or ns(x, df=4) for a fixed spline."
            )
        if quadrature not in (None, 1):
            raise OptionError("A model with smooths is fitted by Laplace's approximation. Leave quadrature= out.")
        return _SMOOTHING[name](with_groups=bool(spec.bars))
    if spec.bars:
        if name not in _MULTILEVEL:
            raise OptionError(f"method={name!r} takes no group-level terms. For shrinkage, use lf.sample.")
        return _MULTILEVEL[name](quadrature)
    if quadrature is not None:
        raise OptionError("quadrature= is for a model with a group-level term such as (1 | group). Leave it out.")
    if name not in _SINGLE_LEVEL:
        raise OptionError(f"method={name!r} is for smooths, or a Gaussian model with a group-level term.")
    return _SINGLE_LEVEL[name]


def find_errors(spec: Specification, cov: str | None = None) -> CovarianceEstimator:
    """The estimator of the covariance that `cov=` and the columns in `spec.roles` ask for."""
    check_choice("cov", cov, _COVARIANCES)
    roles, is_sandwich = spec.roles, cov not in (None, "model")
    if roles.is_survey:
        _check_survey(spec, is_sandwich)
        return SurveyDesign()
    if spec.bars and (roles.cluster or is_sandwich):
        raise OptionError("Group-level terms model the clustering themselves. Use them or cov= and cluster=, not both.")
    if roles.cluster:
        if is_sandwich and cov != "HC0":
            raise OptionError(
                f"cluster= gives HC0 with the factor G / (G - 1), so it cannot go with cov={cov!r}. Leave cov= out."
            )
        return Clustered(tuple(roles.identifiers.values()))
    return RowSandwich(str(cov)) if is_sandwich else CovarianceEstimator()


def _check_survey(spec: Specification, is_sandwich: bool) -> None:
    if spec.bars:
        raise OptionError(
            "sampling_weights= and strata= are for models without group-level terms. Give the sampling units as "
            "cluster= instead."
        )
    if is_sandwich:
        raise OptionError("A survey's errors come from its design, so cov= has nothing to choose. Leave it out.")
    if spec.roles.second_cluster:
        raise OptionError("In a survey, cluster= is one column: the units that were drawn at the first stage.")


def choose_estimator(problem: Problem, method: Method, cov: str | None = None) -> Estimator:
    """The method, with the errors that were asked for or, if none were, those that the rows call for."""
    errors = find_errors(problem.model.spec, cov)
    if cov is None and errors.uses_likelihood and has_fractional_weights(problem):
        if problem.model.groupings:
            raise OptionError(
                f"weights={problem.model.spec.roles.weights!r} holds fractions, which for single binary or categorical "
                "responses can be neither counts nor precisions, so the errors would depend on their scale. Use "
                "cluster= in place of the group-level terms, or pass cov='model' to count each row by its weight."
            )
        errors = RowSandwich("HC0", for_fractional_weights=True)
    if problem.model.spec.formula.set_columns:
        _check_matched(problem.model.spec, method, errors)
    return Estimator(method, errors.counted(problem))


def _check_matched(spec: Specification, method: Method, errors: CovarianceEstimator) -> None:
    """Refuse what takes the rows of a matched set as independent."""
    if spec.bars:
        raise OptionError("lf.fit takes strata() or group-level terms, but not both. Use lf.sample, or cluster=.")
    if not isinstance(method, MaximumLikelihood):
        raise OptionError(
            f"strata() is fitted by its exact likelihood, not by {method.title}. To shrink, use lf.sample."
        )
    if not (errors.uses_likelihood or spec.roles.cluster):
        raise OptionError(
            "With strata(), the independent units of a sandwich are whole sets. For robust errors, and with "
            f"fractional or sampling weights, give cluster={spec.formula.set_columns[0]!r} or a coarser column."
        )
