"""Many games among few players, as one row of wins, losses and draws for each pair. The likelihood is the same."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from linkfit.data.partitions import Whole
from linkfit.design.design import COMPILED_ROWS, Batch, Design
from linkfit.design.matrix import Matrix, Piece
from linkfit.families.outcome import OutcomeForm
from linkfit.model.problem import Problem
from linkfit.ratings.games import Game

SomeProblem = TypeVar("SomeProblem", bound=Problem)

_CELLS_PER_GAME = 2  # pairs of players; with more, too few pairs meet twice to pay for the count


def tallied(problem: SomeProblem) -> SomeProblem | None:
    """The problem with a row for each pair. None unless games differ in nothing but their players and result."""
    family, batch, games = problem.family, problem.raw.part, problem.data_summary.rows
    if not isinstance(family, Game) or family.form.counts or games < COMPILED_ROWS:
        return None
    abilities, *others = batch.design.matrices[0].pieces
    is_plain = not any(np.ndim(column) for column in (*batch.design.offsets, *batch.data[1:]))
    if not (is_plain and all(map(_is_ones, others)) and abilities.size**2 <= _CELLS_PER_GAME * games):
        return None
    from linkfit.ratings.compiled.pairs import count_results, list_pairs

    assert abilities.codes is not None and abilities.against is not None
    results, ordered = family.form.categories, bool(others)
    table = np.zeros((abilities.size, abilities.size, len(results)), np.uint32)
    pairs = count_results(abilities.codes, abilities.against, np.asarray(batch.data[0]), ordered, table)
    sides, counts = np.empty((2, pairs + 1), np.int32), np.empty((len(results), pairs + 1))
    list_pairs(table, ordered, sides, counts)
    pieces = [abilities._replace(codes=sides[0, :pairs], against=sides[1, :pairs]), *(Piece() for _ in others)]
    constants = [Matrix(pairs, matrix.pieces) for matrix in batch.design.matrices[1:]]
    design = Design([Matrix(pairs, pieces), *constants], batch.design.offsets)
    return replace(
        problem,
        model=replace(problem.model, family=replace(family, form=OutcomeForm(results, counts=True))),
        data_summary=replace(problem.data_summary, rows=pairs),
        raw=Whole(Batch(design, (*counts[:, :pairs], *batch.data[1:]))),
    )


def _is_ones(piece: Piece) -> bool:
    """As the advantage's column is, where no ground is neutral."""
    return piece.codes is None and bool(np.all(piece.values == 1))
