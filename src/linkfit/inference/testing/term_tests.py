"""Wald tests of a model's terms, which need no rows and no refit."""

from collections.abc import Container, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from linkfit.errors import FitError
from linkfit.inference.estimate import Estimate
from linkfit.inference.testing.hypotheses import (
    Test,
    is_several,
    linear_estimates,
    read_combinations,
    reference_names,
    selecting,
    wald_test,
    wald_test_or_nan,
)
from linkfit.model.parameter_table import Name, ParameterTable, TermBlock, spelled
from linkfit.numerics.types import Array
from linkfit.terms.coding import CodedTerm


def blocks_by_term(table: ParameterTable) -> dict[Name, list[TermBlock]]:
    """The terms but the intercepts. One has several blocks if each category has its own coefficients."""
    terms: dict[Name, list[TermBlock]] = {}
    for block in table.blocks:
        if block.kind == "slope":
            terms.setdefault(block.key, []).append(block)
    return terms


def containing(table: ParameterTable, term: Name) -> list[TermBlock]:
    """The blocks of the interactions, in the same formula, that contain this term."""
    variables, part = set(blocks_by_term(table)[term][0].term.term), _formula_of(term)
    return [block for block in table.blocks if _formula_of(block.key) == part and variables < set(block.term.term)]


def _formula_of(term: Name) -> Name:
    return term[0] if isinstance(term, tuple) else None


def term_tests(estimate: Estimate, kind: int) -> dict[Name, Test]:
    """Type 2 tests each term after all those that do not contain it. Type 3 averages it over the other factors."""
    weights = _type_2_weights if kind == 2 else _type_3_weights

    def test(term: Name) -> Test:
        return wald_test(estimate, weights(estimate, term))

    terms = blocks_by_term(estimate.model.parameter_table)
    return {term: wald_test_or_nan(term, partial(test, term)) for term in terms}


def joint_test(estimate: Estimate, hypothesis: Any) -> Test:
    """The Wald test of combinations of the coefficients, among which a term's name stands for all of its own."""
    table = estimate.model.parameter_table
    terms = {spelled(term): blocks for term, blocks in blocks_by_term(table).items()}
    items = hypothesis if is_several(hypothesis) and not _is_pair(hypothesis, terms) else [hypothesis]
    are_terms = [isinstance(item, str | tuple) and spelled(item) in terms for item in items]
    named = [block for item, is_term in zip(items, are_terms, strict=True) if is_term for block in terms[spelled(item)]]
    weights = coefficients_of(estimate, named)
    constants = np.zeros(weights.shape[1])
    others = [item for item, is_term in zip(items, are_terms, strict=True) if not is_term]
    if others or not named:
        _, more, offsets = read_combinations(others if named else hypothesis, table.names, reference_names(table))
        weights, constants = np.hstack([weights, more]), np.append(constants, offsets)
    elif not weights.shape[1]:
        raise FitError(f"{hypothesis!r} is aliased with other columns, so it has no estimate.")
    return wald_test(estimate, weights, constants)


def _is_pair(given: object, terms: Container[str]) -> bool:
    """Whether this names one term of a second formula, as `("zero", "age")` does."""
    return isinstance(given, tuple) and spelled(given) in terms


def overall_test(estimate: Estimate) -> Test:
    """The Wald test that every coefficient but the intercepts is 0."""
    blocks = [block for block in estimate.model.parameter_table.blocks if block.kind == "slope"]
    if not blocks:
        raise FitError("The model has no term to test.")
    return wald_test(estimate, coefficients_of(estimate, blocks))


def coefficients_of(estimate: Estimate, blocks: Sequence[TermBlock]) -> Array:
    """Weights that pick out each coefficient of these blocks that is not aliased."""
    table = estimate.model.parameter_table
    chosen = table.mask(blocks) & estimate.estimated[table.positions]
    for block in blocks:
        if block.term.players and not any(block.term.contrasts):  # one is the reference, or follows from their sum
            chosen[block.coefficients.start + estimate.standard_errors[block.coefficients].argmin()] = False
    return selecting(np.flatnonzero(chosen), len(table.names))


def _type_2_weights(estimate: Estimate, term: Name) -> Array:
    """The term's coefficients less their regression on those of its interactions: what they would be without them."""
    table = estimate.model.parameter_table
    lower, higher = (coefficients_of(estimate, each) for each in (blocks_by_term(table)[term], containing(table, term)))
    if not (count := higher.shape[1]):
        return lower
    both = np.hstack([higher, lower])
    covariance = linear_estimates(estimate, both, 0.0)[1]
    wald_test(estimate, higher)  # refuses if the regression is not determined
    scale = np.sqrt(covariance.diagonal()[:count, None])
    slopes = np.linalg.solve(covariance[:count, :count] / scale / scale.T, covariance[:count, count:] / scale) / scale
    return lower - higher @ np.nan_to_num(slopes)


def _type_3_weights(estimate: Estimate, term: Name) -> Array:
    """The term's coefficients as they would be if every factor's effects summed to 0."""
    table, columns = estimate.model.parameter_table, []
    estimated = estimate.estimated[table.positions]
    for block in blocks_by_term(table)[term]:
        weights = selecting(np.arange(len(table.names))[block.coefficients], len(table.names))
        for other in table.blocks:
            if other.predictor == block.predictor and other is not block and _contributes(other.term, block.term):
                if not estimated[other.coefficients].all():
                    raise FitError(
                        f"Some cells of {other.term.name!r} have no estimate of their own, so there is no average "
                        "over them. Use type=2."
                    )
                weights[other.coefficients] = _averaging(other.term, block.term)
        columns.append(weights[:, estimated[block.coefficients]])
    return np.hstack(columns)


def _contributes(source: CodedTerm, target: CodedTerm) -> bool:
    """Whether averaging the source over its other factors leaves something in the target's columns."""
    extra = [shape for name, shape in zip(source.term, source.shapes, strict=True) if name not in target.term]
    parts = zip(target.term, target.shapes, target.contrasts, strict=True)
    added = [(shape, contrast) for name, shape, contrast in parts if name not in source.term]
    absorbs = all(isinstance(shape, tuple) and not contrast for shape, contrast in added)
    return bool(extra) and absorbs and all(isinstance(shape, tuple) for shape in extra)


def _averaging(source: CodedTerm, target: CodedTerm) -> Array:
    """The matrix (source's coefficients, target's) that averages over the source's other factors."""
    shapes = dict(zip(source.term + target.term, source.shapes + target.shapes, strict=True))
    dropped = [dict(zip(term.term, term.contrasts, strict=True)) for term in (source, target)]
    factors = []
    for name, shape in shapes.items():
        size = len(shape) if isinstance(shape, tuple) else shape or 1
        levels = np.eye(size)[int(dropped[0][name]) :] if name in source.term else np.ones((1, size))
        if name not in target.term:
            factors.append(levels.mean(axis=1, keepdims=True))
        else:
            factors.append(levels[:, 1:] - levels[:, :1] if dropped[1][name] else levels)
    product = reduce(np.kron, reversed(factors))  # the first variable changes fastest
    # Its columns follow the source's order of the variables, which need not be the target's.
    names = [name for name in reversed(shapes) if name in target.term]
    sizes = [factors[list(shapes).index(name)].shape[1] for name in names]
    order = [1 + names.index(name) for name in reversed(target.term)]
    return product.reshape(len(product), *sizes).transpose(0, *order).reshape(len(product), -1)
