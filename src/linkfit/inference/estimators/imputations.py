"""Rubin's rules, which combine the fits of one model to several imputed copies of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from linkfit import limits
from linkfit.engines.covariances import DenseCovariance
from linkfit.engines.degrees_of_freedom import DegreesOfFreedom
from linkfit.inference.estimate import Estimate, GroupEstimate
from linkfit.inference.estimators.solution import CovarianceEstimator
from linkfit.model.identification import Basis
from linkfit.numerics.types import Array


@dataclass(frozen=True)
class RubinsRules(CovarianceEstimator):
    """The mean covariance within the imputations, plus 1 + 1 / m times that between their m estimates."""

    uses_likelihood: ClassVar[bool] = False

    imputations: int
    within: CovarianceEstimator

    def describe(self) -> str:
        return f"Pooled over {self.imputations} imputations by Rubin's rules. {self.within.describe()}".rstrip()


@dataclass(frozen=True)
class BarnardRubin(DegreesOfFreedom):
    """Degrees of freedom that fall with the share of the variance that is due to the missing values."""

    varies: ClassVar[bool] = True

    total: Array = field(kw_only=True)
    between: Array = field(kw_only=True)  # the part of `total` that comes from the differences between imputations
    estimates: Sequence[Estimate] = field(kw_only=True)
    df_resid: float = field(kw_only=True)

    def missing_share(self, gradients: Array) -> Array:
        between, total = (np.einsum("ij,ij->j", gradients, each @ gradients) for each in (self.between, self.total))
        return np.divide(between, total, out=np.zeros(len(total)), where=total > 0)

    def each(self, gradients: Array) -> Array:
        tests = [estimate.covariance.df.each(estimate.basis.internal(gradients)) for estimate in self.estimates]
        complete = np.mean(tests, axis=0)  # as they would be with nothing missing
        complete = np.where(np.isinf(complete), self.df_resid, complete)
        share = self.missing_share(gradients)
        observed = (complete + 1) / (complete + 3) * complete * (1 - share)
        with np.errstate(divide="ignore"):
            return 1 / (share**2 / (len(self.estimates) - 1) + 1 / observed)

    def joint(self, gradients: Array) -> float:
        """The df of the combination among them that lost most to the missing values, which errs toward caution."""
        root = np.linalg.cholesky(gradients.T @ self.total @ gradients)
        whitened = np.linalg.solve(root, gradients.T).T
        return float(self.each(whitened @ np.linalg.eigh(whitened.T @ self.between @ whitened)[1]).min())

    def missing_information(self, gradients: Array) -> Array:
        """The fraction of the information about each combination that the missing values cost."""
        share, df = self.missing_share(gradients), self.each(gradients)
        return share + (1 - share) * 2 / (df + 3)


def rubins_covariance(values: Array, covariances: Sequence[Array]) -> tuple[Array, Array]:
    """From a row of estimates for each imputation: the total covariance, and its part between the imputations."""
    gaps, count = values - values.mean(axis=0), len(values)
    between = (1 + 1 / count) * gaps.T @ gaps / (count - 1)
    return sum(covariances) / count + between, between


def pooled_estimate(estimates: Sequence[Estimate], df_resid: float) -> Estimate:
    """One estimate from those of the imputations, in the basis of the formula's own columns."""
    first, size = estimates[0], len(estimates[0].parameters)
    limits.check_dense(size)
    values = np.array([estimate.basis.reported(estimate.parameters) for estimate in estimates])
    within = [each.basis.reported(each.basis.reported(each.covariance.as_array(size)).T) for each in estimates]
    total, between = rubins_covariance(values, within)
    least = min(estimate.covariance.df.value for estimate in estimates)
    df = BarnardRubin(least, total=total, between=between, estimates=estimates, df_resid=df_resid)
    groups = [_pooled_group(each) for each in zip(*(estimate.groups for estimate in estimates), strict=True)]
    return Estimate(
        first.model,
        Basis.unchanged(size, first.basis.equations),
        first.estimated,
        None,
        values.mean(axis=0),
        DenseCovariance(total, df=df),
        groups,
        null_direction=None if first.null_direction is None else first.basis.reported(first.null_direction),
    )


def _pooled_group(groups: Sequence[GroupEstimate]) -> GroupEstimate:
    """One term's mean spreads and effects, with variances by Rubin's rules."""
    modes, spreads = (np.array([getattr(group, name) for group in groups]) for name in ("modes", "spreads"))
    inflation, gaps = (1 + 1 / len(groups)) / (len(groups) - 1), modes - modes.mean(axis=0)
    values, vectors = np.linalg.eigh(np.mean([group.root @ group.root.T for group in groups], axis=0))
    # A correlation has no value in an imputation whose standard deviation is 0, so it comes from the others.
    means = np.ma.masked_invalid(spreads).mean(axis=0).filled(np.nan)
    spread_variances = rubins_covariance(spreads, [np.diag(group.spread_se**2) for group in groups])[0].diagonal()
    return GroupEstimate(
        response=groups[0].response,
        root=vectors * np.sqrt(np.maximum(values, 0)),
        spreads=means,
        modes=modes.mean(axis=0),
        variances=np.mean([g.variances for g in groups], axis=0) + inflation * np.einsum("mal,mbl->abl", gaps, gaps),
        spread_se=np.sqrt(spread_variances),
    )
