"""Give every parameter its prior: the user's by name or by class, or else a default scaled to the data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from linkfit.design.kernel import Outputs, Sums
from linkfit.errors import OptionError, suggestion
from linkfit.linalg.information import Dense
from linkfit.model.parameter_table import Curve, Name, TermBlock, spelled
from linkfit.model.priors import (
    LKJ,
    Exponential,
    Flat,
    FlatVariance,
    GammaPrior,
    HalfStudentT,
    LogNormal,
    Normal,
    Prior,
)
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns
from linkfit.terms.penalty import Correlation, Spread

Priors = Mapping[Name, Prior] | str | None

_CLASSES = ("coef", "Intercept", "cutpoints", "ability", "sd", "cor")
_FLAT: dict[Name, Prior] = dict.fromkeys(_CLASSES, Flat()) | {"sd": FlatVariance()}
_WIDTH = 2.5  # of a default prior, in units of the link's scale


class AssignedPrior(NamedTuple):
    """One parameter's prior."""

    name: Name
    prior: Prior
    position: int = -1  # for a coefficient or one of the family's own parameters
    # A default prior may be on the coefficient plus a sum of others, with these weights by position.
    shift: Mapping[int, float] = {}
    remark: str = ""


class PriorAssignment(NamedTuple):
    """The priors of all of a model's parameters."""

    coefficients: list[AssignedPrior]
    constants: list[AssignedPrior]  # the family's parameters that are not coefficients
    spreads: list[list[AssignedPrior]]  # for each grouping factor, for its penalty's free parameters
    smooths: list[list[AssignedPrior]]  # likewise for each curve

    @property
    def every(self) -> list[AssignedPrior]:
        of_terms = [each for term in (*self.spreads, *self.smooths) for each in term]
        return [*self.coefficients, *self.constants, *of_terms]

    def describe(self) -> list[tuple[Name, str]]:
        return [(each.name, f"{each.prior}{each.remark}") for each in self.every if each.name is not None]


def assign_priors(
    problem: Problem, groups: Sequence[GroupColumns], priors: Priors, preferred: Sequence[AssignedPrior] = ()
) -> PriorAssignment:
    """Give every parameter its prior.

    `preferred` are a caller's own defaults for coefficients. One with no name is a prior on a sum of them.
    """
    by_name = {each.name: each for each in preferred}
    stated = _Stated(priors)
    defaults, table = _Defaults(problem), problem.parameter_table
    coefficients = []
    for block in table.blocks:
        kind = {"slope": "coef", "cutpoint": "cutpoints", "intercept": "Intercept"}[block.kind]
        kinds = [*stated.term_keys(block), *["ability"] * block.term.players, kind]
        found, numbers = [], block.coefficients
        for name, position in zip(table.names[numbers], table.positions[numbers].tolist(), strict=True):
            prior = stated.find(name, *kinds)
            if problem.identified.free[position]:
                chosen = AssignedPrior(name, prior, position) if prior else by_name.get(name)
                found.append(chosen or defaults.coefficient(name, position, block))
        coefficients += _centred_abilities(problem, found, stated) if block.term.players else found
    coefficients += [each for each in preferred if each.name is None]
    constants: list[AssignedPrior] = []
    for position, parameter in table.constant_parameters.items():
        name, kind = parameter.name, parameter.kind
        prior = stated.find(name, *["coef"] * (kind == "coefficient"), positive=kind not in ("coefficient", "real"))
        remark = " on Fisher's z of the partial correlation" * (kind == "real")
        assigned = AssignedPrior(name, prior or defaults.constant(kind, position), position, remark=remark)
        (coefficients if kind == "coefficient" else constants).append(assigned)
    spreads = [[stated.for_spread(*pair) for pair in defaults.spreads(group)] for group in groups]
    smooths: list[list[AssignedPrior]] = []
    for curve in table.curves:
        straight, rough = _smooth_priors(problem, curve, stated, defaults.curve_scale(curve))
        coefficients, smooths = coefficients + straight, [*smooths, rough]
    stated.check_all_used()
    return PriorAssignment(coefficients, constants, spreads, smooths)


def _smooth_priors(
    problem: Problem, curve: Curve, stated: "_Stated", scale: float
) -> tuple[list[AssignedPrior], list[AssignedPrior]]:
    """The priors of a curve's straight part, whose columns have a mean square of 1, and of its spreads."""
    line = stated.find(curve.name) or Normal(0, _WIDTH * scale)
    positions = curve.positions[problem.identified.free[curve.positions]].tolist()
    remark = ", on its straight part"
    straight = [AssignedPrior(None if i else curve.name, line, at, remark=remark) for i, at in enumerate(positions)]
    spreads = []
    for each in curve.penalty.parameters:
        if (prior := stated.find(each.name, "smooth", positive=True)) and prior.is_flat:
            raise OptionError(f"A flat prior for {each.name} can leave the posterior improper. Use lf.HalfNormal.")
        spreads.append(AssignedPrior(each.name, prior or HalfStudentT(3, _WIDTH * scale)))
    return straight, spreads


def _centred_abilities(problem: Problem, found: list[AssignedPrior], stated: "_Stated") -> list[AssignedPrior]:
    """Put priors on each ability less the mean of all, so that they do not depend on which player is held at 0.

    Only a stated prior beside a stated reference is on the abilities as they are.
    """
    held = None
    if (anchor := problem.centring_anchor) is not None:
        held = stated.find(problem.parameter_table.names[anchor], "ability", "coef")
    elif not all(each.remark for each in found):
        return found
    shift = dict.fromkeys((each.position for each in found), -1 / (len(found) + 1))
    return [each._replace(shift=shift) for each in (*found, AssignedPrior(None, held or Normal(0, _WIDTH)))]


class _Stated:
    """The user's priors, by name, term or class, with a record of the keys that the model has."""

    def __init__(self, priors: Priors):
        if not (priors is None or isinstance(priors, Mapping) or priors == "flat"):
            raise OptionError(
                f"priors takes None, 'flat' or a dict such as {{'coef': lf.Normal(0, 1)}}, not {priors!r}."
            )
        self.priors: Mapping[Any, Prior] = (
            _FLAT if isinstance(priors, str) else {spelled(name): p for name, p in (priors or {}).items()}
        )
        self.seen: list[Name] = [*_CLASSES, "smooth"]
        for name, prior in self.priors.items():
            if not isinstance(prior, Prior):
                raise OptionError(
                    f"The prior for {name!r} must be one such as lf.Normal(0, 1), not {prior!r}. "
                    "The t and gamma priors are lf.StudentTPrior and lf.GammaPrior."
                )

    def find(self, name: Name, *kinds: str, positive: bool = False) -> Prior | None:
        self.seen.append(spelled(name))
        prior = next((self.priors[key] for key in (self.seen[-1], *kinds) if key in self.priors), None)
        if prior is not None and prior.positive and not positive:
            raise OptionError(f"{name!r} can be negative, so {prior} cannot be its prior. Use lf.Normal.")
        if isinstance(prior, LKJ) and "cor" not in kinds:
            raise OptionError(f"lf.LKJ is a prior for group-level correlations, not for {name!r}.")
        return prior

    def for_spread(self, spread: Spread | Correlation, default: Prior) -> AssignedPrior:
        return AssignedPrior(spread.name, self.find(spread.name, spread.kind, positive=spread.kind == "sd") or default)

    def term_keys(self, block: TermBlock) -> list[str]:
        """The keys that stand for all of a term's coefficients: in one predictor, and then in all."""
        keys = [spelled(block.key), block.term.name] if block.term.term else []
        self.seen += keys
        return keys

    def check_all_used(self) -> None:
        for name in self.priors.keys() - set(self.seen):
            raise OptionError(f"The model has no parameter {name!r} to put a prior on. {suggestion(name, self.seen)}")


class _Defaults:
    """The default priors, under which a predictor's typical change may move the linear predictor by a few units."""

    def __init__(self, problem: Problem):
        self.problem, self.batch, self.rows = problem, problem.raw.part, problem.data_summary.nobs
        self.frequencies = self.batch.frequencies
        identified, solution = problem.identified, problem.identified.solution
        if problem.likelihood.repeated:
            solution = self._normal_equations.matrix.factorize(identified.free).solve(self._normal_equations.vector)
        self.guess = identified.basis.reported(solution)

    @cached_property
    def _normal_equations(self) -> Sums:
        """The normal equations with each row as often as it occurred, which aliasing had no need of."""
        return self.problem.batches.reduce(self.problem.normal_equations(repeated=True))

    def spreads(self, group: GroupColumns) -> Iterator[tuple[Spread | Correlation, Prior]]:
        """Each of a penalty's free parameters, with its prior."""
        scales = self.effect_scales(group)
        for each in group.penalty.free:
            if isinstance(each, Spread):
                scale = each.unit * scales[each.effect] * self.scale(group.predictors[each.effect])
                yield each, HalfStudentT(3, 1.5 * scale)
            else:
                yield each, LKJ(each.concentration)

    def curve_scale(self, curve: Curve) -> float:
        """The unit of a smooth, which with a number as `by` is that of a slope."""
        by = curve.term.multiplier(self.problem.rows.part.variables)
        square = np.mean(self.frequencies * by**2) / np.mean(self.frequencies) if isinstance(by, np.ndarray) else 1
        return self.scale(curve.predictor) / (np.sqrt(square) or 1.0)

    def effect_scales(self, group: GroupColumns) -> Array:
        """For each effect, 1 over the spread of what the others leave unexplained of its column."""
        roots = np.sqrt(self.frequencies / np.mean(self.frequencies))
        return np.linalg.norm(group._replace(values=[roots * each for each in group.values]).whitened()[1], axis=1)

    def scale(self, predictor: int) -> float:
        """1 for a logarithm or log odds; otherwise the outcome's spread on the link's scale."""
        return 1.0 if self.problem.family.curve.reaches_zero or predictor else self._outcome_spread

    @cached_property
    def _outcome_spread(self) -> float:
        likelihood, averages = self.problem.likelihood, self.problem.moments[1]
        kernel = likelihood.trace(lambda row: Outputs(rows=likelihood.family.guess(row.y, averages)[:1]))
        guesses = self.batch.sums(kernel, np.zeros(self.batch.design.size)).rows[0]
        spread = np.sqrt(np.cov(guesses, aweights=np.broadcast_to(self.frequencies, len(guesses)), ddof=0))
        return float((spread if np.ptp(guesses) else 0.0) or abs(guesses[0]) or 1.0)

    @cached_property
    def means(self) -> Array:
        return self.batch.design.transposed([self.frequencies] * len(self.batch.design.matrices)) / self.rows

    @cached_property
    def precisions(self) -> Array:
        """For each column, 1 over the mean square of what the other columns leave unexplained."""
        identified, gram = self.problem.identified, self._normal_equations.matrix
        solver = Dense(gram @ np.eye(len(self.guess))).factorize(identified.free)
        assert solver is not None
        return self.rows * identified.basis.reported(identified.basis.reported(solver.inverse()).T).diagonal()

    def coefficient(self, name: Name, position: int, block: TermBlock) -> AssignedPrior:
        problem, j = self.problem, block.predictor
        if block.term.players:
            return AssignedPrior(name, Normal(0, _WIDTH), position, remark=", less the mean ability")
        equations = [equation for equation in problem.family.equations if j in equation]
        starts, scale = self.batch.design.starts, _WIDTH * self.scale(j)
        if not block.term.term:
            others = [p for k in equations[0] for p in range(starts[k], starts[k + 1]) if p != position]
            shift = {p: self.means[p] / self.means[position] for p in others if problem.identified.free[p]}
            centre = self.guess[position] + sum(weight * self.guess[p] for p, weight in shift.items())
            if j == len(problem.family.main_parameters):
                centre += self._weights_shift
            remark = ", at the predictors' means" if shift else ""
            return AssignedPrior(name, Normal(centre, scale), position, shift, remark)
        predictor = problem.model.predictors[j]
        has_level = problem.family.ordered or predictor.formula is None or predictor.formula.fixed.intercept
        if not has_level:  # the terms must carry the level too
            columns = slice(starts[j], starts[j + 1])
            scale = math.hypot(scale, _WIDTH * self.means[columns] @ self.guess[columns])
        inflation = self.precisions[position] * len(equations)
        # A level differs from the reference by one whole unit, however rare it is.
        if problem.parameter_table.is_indicator[position]:
            inflation = max(inflation * self.means[position] * (1 - self.means[position]), 1.0)
        return AssignedPrior(name, Normal(0, scale * np.sqrt(inflation)), position)

    @property
    def _weights_shift(self) -> float:
        """How far the dispersion's predictor for a weight of 1 lies from that for a row of average weight."""
        family = self.problem.family
        if not (family.precision_weights and self.problem.likelihood.weighted):
            return 0.0
        return family.dispersion_predictor(self.problem.weight / self.rows) - family.dispersion_predictor(1.0)

    def constant(self, kind: str, position: int) -> Prior:
        if kind == "scale":
            return Exponential(np.exp(-self.guess[position] - self._weights_shift))
        return {
            "shape": LogNormal(2 + self._weights_shift, 2.5),
            "tails": GammaPrior(2, 0.1),
            "power": Normal(1.5, 0.3),
            "real": Normal(0.5, 0.7),
        }.get(kind, Normal(0, _WIDTH))
