"""The model's parameters as functions of unconstrained ones, and the prior density of those.

Positive parameters are exponentials, cutpoints are a first one and the logarithms of the gaps, and
correlations come from Fisher's z of partial correlations. The density includes each Jacobian.

A smooth's rough coefficient is z over the root of its prior precision plus that from the rows. So it is non-centred
where the penalty rules and centred where the data do, and neither makes a funnel.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from linkfit.engines.mcmc.assignment import AssignedPrior, PriorAssignment
from linkfit.engines.mcmc.smooth_evidence import SmoothEvidence
from linkfit.model.priors import LKJ
from linkfit.model.problem import Problem
from linkfit.numerics.calculus import gradient, sparse_jacobian
from linkfit.numerics.covariances import dot
from linkfit.numerics.expressions import Value, exp, inputs, log, sqrt, total
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns
from linkfit.terms.penalty import Constrained, Penalty

_LEAST_GAP = 1e-3  # between the cutpoints of a start


class UnconstrainedSpace:
    """The map from a sampler's unconstrained coordinates to the model's parameters, with their log prior.

    Both vectors hold the free fixed parameters, then each group-level penalty's θ, then the smooths' spreads.
    """

    def __init__(
        self, problem: Problem, groups: Sequence[GroupColumns], assignment: PriorAssignment, smooths: SmoothEvidence
    ):
        table, self.smooths = problem.parameter_table, smooths
        self.estimated = problem.identified.free | table.rough
        self.positions, self.curves = np.flatnonzero(self.estimated), table.curves
        self.penalties = [group.penalty for group in groups]
        self.starts = np.cumsum([len(self.positions), *(penalty.size for penalty in self.penalties)]).tolist()
        self.size = self.starts[-1] + len(smooths.spreads)
        family = problem.family
        ordered = len(family.form.categories) - 1 if family.has_rising_cutpoints and not family.nonparallel_terms else 0
        self._cutpoints = np.searchsorted(self.positions, problem.parameter_table.positions[:ordered]).tolist()
        self._z = z = inputs(self.size)
        natural, terms = list(z[: len(self.positions)]), [z[i] for i in self._cutpoints[1:]]
        for below, above in pairwise(self._cutpoints):
            natural[above] = natural[below] + exp(z[above])
        terms += _fixed_terms(problem, assignment, dict(zip(self.positions.tolist(), natural, strict=True)))
        for penalty, assigned in zip(self.penalties, assignment.spreads, strict=True):
            constrained = penalty.constrained(z[len(natural) : len(natural) + penalty.size])
            natural += constrained.theta
            terms.append(_spread_prior(penalty, constrained, assigned))
        for curve, assigned in zip(self.curves, assignment.smooths, strict=True):
            constrained = curve.penalty.constrained(z[len(natural) : len(natural) + curve.penalty.size])
            natural += constrained.theta
            terms.append(_spread_prior(curve.penalty, constrained, assigned))
            for position, prior in zip(curve.rough, curve.penalty.precisions(*constrained.theta), strict=True):
                i, share = int(np.searchsorted(self.positions, position)), 1 / (prior + smooths.precisions[position])
                natural[i] = z[i] * sqrt(share)
                terms.append(0.5 * (log(prior * share) - prior * natural[i] * natural[i]))
        self._natural, self._adjoints, prior = natural, inputs(self.size), total(terms)
        self._pulled = gradient(prior + dot(self._adjoints, natural), z)
        self.forward = Tape(z, [*natural, prior])
        # Given a function's gradient in the natural parameters, that of it plus the log prior in these.
        self.backward = Tape([*z, *self._adjoints], self._pulled)

    def start(self, fixed: Array, thetas: Sequence[Array]) -> Array:
        """The point for these parameters, and for one of the `starts` of each penalty."""
        z = fixed[self.positions]
        z[self._cutpoints[1:]] = np.log(np.maximum(np.diff(z[self._cutpoints]), _LEAST_GAP))
        spreads = iter(self.smooths.spreads)
        for curve in self.curves:
            prior = curve.penalty.precisions(*islice(spreads, curve.penalty.size))
            z[np.searchsorted(self.positions, curve.rough)] *= np.sqrt(prior + self.smooths.precisions[curve.rough])
        groups = [penalty.unconstrained(theta) for penalty, theta in zip(self.penalties, thetas, strict=True)]
        return np.concatenate([z, *groups, np.log(self.smooths.spreads)])

    @cached_property
    def _second_order(self) -> tuple[Tape, tuple[Array, Array]]:
        rows = sparse_jacobian([*self._natural, *self._pulled], self._z)
        at = np.array([(i, j) for i, row in enumerate(rows) for j in row], int).reshape(-1, 2)
        tape = Tape([*self._z, *self._adjoints], [value for row in rows for value in row.values()])
        return tape, (at[:, 0], at[:, 1])

    def information(self, z: Array, natural: Array) -> Array:
        """The posterior's information here, from the likelihood's in the natural parameters."""
        tape, at = self._second_order
        both = np.zeros((2 * self.size, self.size))
        both[at] = tape(*z, *np.zeros(self.size))
        return both[: self.size].T @ natural @ both[: self.size] - both[self.size :]


def _fixed_terms(problem: Problem, assignment: PriorAssignment, internal: Mapping[int, Value]) -> list[Value]:
    """The log prior of each coefficient and constant, from the fixed parameters in the engines' basis."""
    basis, reported = problem.identified.basis, dict(internal)
    for position, changes in zip(basis.replaced.tolist(), basis.changes.T, strict=True):
        for p in np.flatnonzero(changes).tolist():
            reported[p] = reported.get(p, 0.0) + changes[p] * internal[position]
    shifts: dict[int, Value] = {}
    terms = []
    for each in assignment.coefficients:
        if id(each.shift) not in shifts:
            shifts[id(each.shift)] = total([weight * reported[p] for p, weight in each.shift.items()])
        terms.append(each.prior.log_density(reported.get(each.position, 0.0) + shifts[id(each.shift)]))
    links = {parameter.name: parameter.link for parameter in problem.family.constants}
    for each in assignment.constants:
        z, link = internal[each.position], links[each.name]
        terms.append(each.prior.log_density(link.mean(z)) + link.log_slope(z))
    return terms


def _spread_prior(penalty: Penalty, constrained: Constrained, assigned: Sequence[AssignedPrior]) -> Value:
    """The log prior of one penalty's coordinates. An LKJ prior on any correlation is on its whole matrix."""
    priors = {penalty.parameters.index(free): each.prior for free, each in zip(penalty.free, assigned, strict=True)}
    terms = [prior.log_density(constrained.spreads[i]) for i, prior in priors.items() if not isinstance(prior, LKJ)]
    for numbers, logdet in constrained.matrices:
        eta = next((prior.eta for i in numbers if isinstance(prior := priors[i], LKJ)), 1.0)
        terms.append((eta - 1) * logdet)
    return constrained.log_jacobian + total(terms)
