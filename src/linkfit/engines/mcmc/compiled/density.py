"""The log posterior and its gradient, compiled once for every model.

A point x maps to the unconstrained parameters z and to standardized group effects ε. Tapes turn those into
the model's parameters, a sweep over the rows gives the likelihood, and more tapes carry its gradient back.
"""

from typing import NamedTuple

from linkfit.design.compiled.products import copy
from linkfit.design.compiled.sets import SetArrays, condition
from linkfit.design.compiled.sweep import Plan, sweep
from linkfit.engines.mcmc.compiled.links import pull_back, standardize
from linkfit.numerics.compiled.interpreter import fill, run
from linkfit.numerics.compiled.jit import floats_at, inner, summing
from linkfit.numerics.compiled.vectors import dot
from linkfit.numerics.types import Array

COPY, SPREAD, ADD, STANDARDIZE, PULL_BACK = range(5)


class StageTables(NamedTuple):
    """Tapes that read their inputs in place, each between moves that fetch those and deliver its outputs."""

    table: Array  # (first step, last step + 1, first register, rows, first move, first after the tape, last + 1)
    steps: Array
    registers: Array
    moves: Array  # (kind, source address, target address, count)


class Stages(StageTables):
    """The tables, together with every array whose address they hold."""

    buffers: tuple[Array, ...]


class Conditioning(NamedTuple):
    """For rows in sets: the sweep that gives their predictors, its memory, and the sets' own arrays."""

    plan: Plan
    sets: SetArrays
    numbers: Array
    addresses: Array


class Density(NamedTuple):
    """One chain's log posterior. Through its stages and its plan, it owns all the memory that it points into."""

    # (z, ε) is centre + root @ x in the first coordinates, and scales * x in the rest.
    centre: Array
    root: Array
    scales: Array
    # The stages: the prior, each factor's effects, then the same in reverse.
    stages: Stages
    # The groups' evidence (see `Evidence`), with a row of `coupling` for each free fixed parameter.
    positions: Array
    anchor: Array
    shift: Array
    coupling: Array
    crossing: tuple[Array, Array, Array]
    crossing_starts: Array  # of each factor's entries
    conditioning: Conditioning
    plan: Plan
    places: Array  # the parameter that each of the sweep's sums belongs to
    # One chain's working memory.
    point: Array  # z, then ε
    slopes: Array  # the gradient in those
    evidence: Array  # h, then the gradient in it
    natural: Array  # the sweep's parameters, each penalty's θ, and the log prior
    adjoint: Array  # the gradient in those
    sums: Array
    numbers: Array
    addresses: Array


@inner
def add_multiple(target: Array, multiple: float, source: Array) -> None:
    for i in range(len(source)):
        target[i] += multiple * source[i]


@inner
def clear(target: Array) -> None:
    for i in range(len(target)):
        target[i] = 0.0


@summing
def _add_total(source: int, target: int, count: int) -> None:
    values, total = floats_at(source), 0.0
    for i in range(count):
        total += values[i]
    floats_at(target)[0] += total


@inner
def _subtract_product(target: Array, rows: Array, values: Array, source: Array, columns: Array) -> None:
    for i in range(len(values)):
        target[rows[i]] -= values[i] * source[columns[i]]


@inner
def _crossing(density: Density, factor: int) -> tuple[Array, Array, Array]:
    rows, places, values = density.crossing
    start, stop = density.crossing_starts[factor], density.crossing_starts[factor + 1]
    return rows[start:stop], places[start:stop], values[start:stop]


@inner
def _move(moves: Array) -> None:
    for m in range(len(moves)):
        kind, source, target, count = moves[m, 0], moves[m, 1], moves[m, 2], moves[m, 3]
        if kind == COPY:
            copy(source, target, count)
        elif kind == SPREAD:
            fill(target, floats_at(source)[0], count)
        elif kind == ADD:
            _add_total(source, target, count)
        elif kind == STANDARDIZE:
            standardize(source, target, count)
        else:
            pull_back(source, target, count)


@inner
def _run_stage(stages: Stages, stage: int) -> None:
    row = stages.table[stage]
    _move(stages.moves[row[4] : row[5]])
    run(stages.steps[row[0] : row[1]], stages.registers[row[2] :], row[3])
    _move(stages.moves[row[5] : row[6]])


@inner
def place(density: Density, x: Array) -> None:
    """Fill `natural` for this point."""
    size, point, evidence = len(density.root), density.point, density.evidence[0]
    for i in range(size):
        point[i] = density.centre[i] + dot(density.root[i], x)
    for i in range(len(density.scales)):
        point[size + i] = density.scales[i] * x[size + i]
    for i in range(len(evidence)):
        evidence[i] = density.shift[i]
    _run_stage(density.stages, 0)
    for j in range(len(density.coupling)):
        add_multiple(evidence, density.anchor[j] - density.natural[density.positions[j]], density.coupling[j])
    for factor in range(len(density.crossing_starts) - 1):
        rows, places, values = _crossing(density, factor)
        _subtract_product(evidence, rows, values, density.natural, places)
        _run_stage(density.stages, 1 + factor)


@inner
def _condition(conditioning: Conditioning, parameters: Array, sums: Array) -> None:
    """Add the sets' log-likelihood, and leave each row's weighted residual in place of its chance."""
    plan, sets = conditioning.plan, conditioning.sets
    sweep(plan, parameters, 0, plan.rows, sums, conditioning.numbers, conditioning.addresses)
    sums[0] += condition(sets)
    for s in range(len(sets.counts)):
        for i in range(sets.starts[s], sets.starts[s + 1]):
            sets.chances[i] = sets.weights[s] * (sets.events[i] - sets.chances[i])


@inner
def log_density(density: Density, x: Array, gradient: Array) -> float:
    """Also fills the gradient, unless that array is empty."""
    place(density, x)
    sums, adjoint, size = density.sums, density.adjoint, len(density.root)
    clear(sums)
    if len(density.conditioning.sets.counts):
        _condition(density.conditioning, density.natural, sums)
    sweep(density.plan, density.natural, 0, density.plan.rows, sums, density.numbers, density.addresses)
    if len(gradient):
        clear(adjoint)
        for i in range(len(density.places)):
            adjoint[density.places[i]] += sums[1 + i]
        last = len(density.stages.table) - 1
        for factor in range(len(density.crossing_starts) - 2, -1, -1):
            _run_stage(density.stages, last - 1 - factor)
            rows, places, values = _crossing(density, factor)
            _subtract_product(adjoint, places, values, density.evidence[1], rows)
        for j in range(len(density.coupling)):
            adjoint[density.positions[j]] -= dot(density.coupling[j], density.evidence[1])
        _run_stage(density.stages, last)
        clear(gradient[:size])
        for i in range(size):
            add_multiple(gradient, density.slopes[i], density.root[i])
        for i in range(len(density.scales)):
            gradient[size + i] = density.scales[i] * density.slopes[size + i]
    return sums[0] + density.natural[-1]
