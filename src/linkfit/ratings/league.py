"""Games among players whose abilities are coefficients. Their graph stands in for the engines' dense searches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from linkfit.data.labels import Label
from linkfit.design.design import Batch
from linkfit.design.kernel import Sums
from linkfit.engines.single_level.maximum import maximize
from linkfit.inference.estimators.single_level import MaximumLikelihood, SingleLevelSolution
from linkfit.inference.estimators.solution import CovarianceEstimator, Solution
from linkfit.linalg.information import Information, Sparse
from linkfit.model.identification import Basis, Identification
from linkfit.model.problem import KnownSeparation, Problem
from linkfit.numerics.types import Array
from linkfit.ratings.comparison_graph import ComparisonGraph
from linkfit.ratings.pairing import players_of
from linkfit.ratings.tallies import tallied

_DEPENDENT = 1e-9  # a column with less than this share of its information left depends on the others


@dataclass(frozen=True, kw_only=True)
class League(Problem):
    """A problem whose first parameters are the abilities of linked players, with the anchor's held at 0."""

    graph: ComparisonGraph
    anchor: int
    centred: bool  # the abilities are to be reported less their mean, so priors are on those

    pools_rows = True

    @classmethod
    def of(cls, problem: Problem, graph: ComparisonGraph, reference: Label) -> "League":
        """Anchored at the reference or, without one, at a player of the graph's choosing."""
        anchor = graph.anchor() if reference is None else players_of(problem.model).index(reference)
        held = np.arange(len(problem.parameter_table.names)) == anchor
        parts = (problem.model, problem.data_summary, problem.rows, problem.raw, held)
        return cls(*parts, graph=graph, anchor=anchor, centred=reference is None)

    @property
    def centring_anchor(self) -> int | None:
        return self.anchor if self.centred else None

    def in_basis(self, basis: Basis, free: Array) -> "League":
        """A saved basis also centres the abilities, so it is not the engines'. The games give theirs again."""
        return self

    @cached_property
    def sample(self) -> None:
        """A sample of the games has a graph of its own, with its own unbeaten players."""

    @cached_property
    def by_pair(self) -> "League | None":
        """The same likelihood from a row for each pair, where that is much shorter."""
        return tallied(self)

    @cached_property
    def identified(self) -> Identification:
        return super().identified if self.by_pair is None else self.by_pair.identified

    def normal_equations(self, flat: bool = False, repeated: bool = False) -> Callable[[Batch], Sums]:
        summed = super().normal_equations(flat, repeated)
        return lambda batch: (sums := summed(batch))._replace(matrix=self._linked(sums.matrix))

    def _linked(self, information: Information) -> Information:
        if isinstance(information, Sparse):
            return replace(information, first=np.arange(len(self.graph.tiers)))
        return information

    def known_separation(self) -> KnownSeparation | None:
        """How the tiers move apart, and a mask of the abilities to hold: one in each tier but the anchor's."""
        tiers, size = self.graph.tiers, self.parameter_table.size
        if not tiers.any() or self.identified.free[: len(tiers)].sum() != len(tiers) - 1:
            return None
        origin, heights = tiers[self.anchor], self.graph.heights()
        members = scipy.sparse.csr_array(
            (np.ones(len(tiers)), (np.arange(len(tiers)), tiers)), shape=(size, len(heights))
        )
        held = np.isin(np.arange(size), np.delete(np.unique(tiers, return_index=True)[1], origin))
        direction, edges = members @ (heights - heights[origin]), members @ self.graph.escapes(origin)
        return KnownSeparation(direction, edges, held, self._determines)

    def _determines(self, information: Information, free: Array) -> bool:
        """Whether the games within tiers are enough to estimate the advantage, the covariates and the draws."""
        if not (information.diagonal()[free] > 0).all():
            return False
        return not len(self._linked(information).dependent(np.flatnonzero(free), np.full(len(free), _DEPENDENT)))


class MaximumByPair(MaximumLikelihood):
    """Newton's method on the pairs' counts. Errors and checks still see each game."""

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> Solution:
        if not isinstance(problem, League) or problem.by_pair is None:
            return super().solve(problem, errors)
        maximum, games = maximize(problem.by_pair), problem.batches
        games = games if maximum.separation is None else games.map(maximum.separation.limit)
        return SingleLevelSolution(problem, self, errors, replace(maximum, batches=games))
