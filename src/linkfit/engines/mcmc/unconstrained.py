"""The model's parameters as functions of unconstrained ones, and the prior density of those.

Positive parameters are exponentials, cutpoints are a first one and the logarithms of the gaps, and
correlations come from Fisher's z of partial correlations. The density includes each Jacobian.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from linkfit.engines.mcmc.assignment import Assigned, Assignment
from linkfit.model.priors import LKJ
from linkfit.model.problem import Problem
from linkfit.numerics.calculus import gradient, sparse_jacobian
from linkfit.numerics.covariances import correlation_root, dot, log_sech_squared
from linkfit.numerics.expressions import Expr, Value, exp, inputs, total
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array
from linkfit.terms.grouping import Grouped, lower_entries


class Unconstrained:
    """Both vectors hold the free fixed parameters, and then the free entries of each factor's root Λ."""

    def __init__(self, problem: Problem, groups: Sequence[Grouped], assignment: Assignment):
        self.positions = np.flatnonzero(problem.identified.free)
        self.entries = [lower_entries(group.blocks) for group in groups]
        self.size = len(self.positions) + sum(len(rows) for rows, _ in self.entries)
        family = problem.family
        ordered = 0 if family.freed else sum(part.role == "cutpoint" for part in family.linear)
        self._cutpoints = np.searchsorted(self.positions, problem.layout.positions[:ordered]).tolist()
        self._z = z = inputs(self.size)
        natural, terms = list(z[: len(self.positions)]), [z[i] for i in self._cutpoints[1:]]
        for below, above in pairwise(self._cutpoints):
            natural[above] = natural[below] + exp(z[above])
        terms += _fixed_terms(problem, assignment, dict(zip(self.positions.tolist(), natural, strict=True)))
        for group, entries, assigned in zip(groups, self.entries, assignment.spreads, strict=True):
            root, more = _root(group.blocks, entries, z[len(natural) : len(natural) + len(entries[0])], assigned)
            natural, terms = natural + root, terms + more
        self._natural, self._adjoints, prior = natural, inputs(self.size), total(terms)
        self._pulled = gradient(prior + dot(self._adjoints, natural), z)
        self.forward = Tape(z, [*natural, prior])
        # Given a function's gradient in the natural parameters, that of it plus the log prior in these.
        self.backward = Tape([*z, *self._adjoints], self._pulled)

    def start(self, fixed: Array, roots: Sequence[Array]) -> Array:
        """The point for these parameters and diagonal roots."""
        z = fixed[self.positions]
        z[self._cutpoints[1:]] = np.log(np.maximum(np.diff(z[self._cutpoints]), 1e-3))
        pairs = zip(roots, self.entries, strict=True)
        return np.concatenate([z, *(np.diag(np.log(root.diagonal()))[entries] for root, entries in pairs)])

    @cached_property
    def _second_order(self) -> tuple[Tape, tuple[Array, Array]]:
        rows = sparse_jacobian([*self._natural, *self._pulled], self._z)
        at = np.array([(i, j) for i, row in enumerate(rows) for j in row], int).reshape(-1, 2)
        return Tape([*self._z, *self._adjoints], [value for row in rows for value in row.values()]), (
            at[:, 0],
            at[:, 1],
        )

    def information(self, z: Array, natural: Array) -> Array:
        """The posterior's information here, from the likelihood's in the natural parameters."""
        tape, at = self._second_order
        both = np.zeros((2 * self.size, self.size))
        both[at] = tape(*z, *np.zeros(self.size))
        return both[: self.size].T @ natural @ both[: self.size] - both[self.size :]


def _fixed_terms(problem: Problem, assignment: Assignment, internal: Mapping[int, Value]) -> list[Value]:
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
    kinds = {own.name: own.kind for own in problem.family.auxiliary}
    for each in assignment.own:
        z = internal[each.position]
        terms.append(
            each.prior.log_density(z) if kinds[str(each.name)] == "real" else each.prior.log_density(exp(z)) + z
        )
    return terms


def _root(
    blocks: Sequence[int], entries: tuple[Array, Array], z: Sequence[Expr], assigned: Sequence[Assigned]
) -> tuple[list[Value], list[Value]]:
    """The entries of Λ, and the terms of their log prior. A diagonal entry's z is log sd."""
    at = dict(zip(zip(*(each.tolist() for each in entries), strict=True), z, strict=True))
    sds = [exp(at[a, a]) for a in range(len(blocks))]
    terms = [each.prior.log_density(sd) + at[a, a] for a, (each, sd) in enumerate(zip(assigned, sds, strict=False))]
    priors = dict(
        zip((pair for pair in at if pair[0] != pair[1]), (each.prior for each in assigned[len(sds) :]), strict=True)
    )
    root: dict[tuple[int, int], Value] = {}
    for block in dict.fromkeys(blocks):
        first, size = blocks.index(block), blocks.count(block)
        pairs = [(a, b) for a in range(size) for b in range(a)]
        lower = correlation_root(size, [at[first + a, first + b] for a, b in pairs])
        own = [priors[first + a, first + b] for a, b in pairs]
        eta = next((prior.eta for prior in own if isinstance(prior, LKJ)), 1.0)
        for (a, b), prior in zip(pairs, own, strict=True):
            terms.append((eta + (size - 2 - b) / 2) * log_sech_squared(at[first + a, first + b]))
            if not isinstance(prior, LKJ):
                terms.append(prior.log_density(dot(lower[a], lower[b])))
        root |= {(first + a, first + b): sds[first + a] * lower[a][b] for a in range(size) for b in range(a + 1)}
    return [root[pair] for pair in at], terms
