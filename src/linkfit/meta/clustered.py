"""The profile likelihood of the three-level model's total variance, which is what I² needs."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy

from linkfit.inference.wald import critical_value
from linkfit.meta.normal import NormalModel
from linkfit.numerics.types import Array

_SHARE_TOLERANCE = 1e-4  # of the share of the total that lies between clusters
_LIMIT_TOLERANCE = 1e-6  # relative
_DOUBLINGS = 60


@dataclass(frozen=True)
class ClusteredModel:
    """The normal model with one more effect, which the studies of a cluster share."""

    studies: NormalModel
    clusters: Array  # codes
    restricted: bool

    def loglik(self, between_clusters: float, between_studies: float) -> float:
        """Taking part of each cluster's weighted mean from its studies makes them independent."""
        weights = 1 / (self.studies.variances + between_studies)
        totals = np.bincount(self.clusters, weights)
        growth = 1 + between_clusters * totals
        share = between_clusters / (growth + np.sqrt(growth))  # (1 - 1 / √growth) / totals

        def whitened(values: Array) -> Array:
            return values - (share * np.bincount(self.clusters, weights * values))[self.clusters]

        columns = np.array([whitened(column) for column in self.studies.columns])
        independent = replace(self.studies, effects=whitened(self.studies.effects), columns=columns)
        return float(independent.loglik(between_studies, self.restricted) - 0.5 * np.log(growth).sum())

    def _profile(self, total: float) -> float:
        def loss(share: float) -> float:
            return -self.loglik(share * total, (1 - share) * total)

        inside = scipy.optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": _SHARE_TOLERANCE}).fun
        return -min(inside, loss(0.0), loss(1.0))

    def total_limits(self, between_clusters: float, between_studies: float, level: float) -> tuple[float, float]:
        """The interval of the sum of the two variances, given their estimates."""
        total = between_clusters + between_studies
        floor = self.loglik(between_clusters, between_studies) - 0.5 * critical_value(level, math.inf) ** 2

        def limit(low: float, high: float) -> float:
            return scipy.optimize.brentq(lambda x: self._profile(x) - floor, low, high, xtol=_LIMIT_TOLERANCE * high)

        lower = 0.0 if self.loglik(0.0, 0.0) >= floor else limit(0.0, total)
        steps = ((total or self.studies.typical_variance) * 2 ** (n + 1) for n in range(_DOUBLINGS))
        outside = next((far for far in steps if self._profile(far) < floor), None)
        return lower, math.inf if outside is None else limit(total, outside)
