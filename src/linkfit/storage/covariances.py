"""A covariance: whole if it is small, and otherwise as the factorized or sparse information that implies it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from linkfit import limits
from linkfit.engines.covariances import (
    Covariance,
    CovarianceDifference,
    DenseCovariance,
    ImplicitCovariance,
    IterativeCovariance,
    OuterProducts,
    PartialCovariance,
    inverse_of,
)
from linkfit.engines.degrees_of_freedom import DegreesOfFreedom
from linkfit.engines.laplace.satterthwaite import Satterthwaite
from linkfit.errors import OptionError
from linkfit.inference.centring import ShiftedCovariance
from linkfit.linalg.crossed import Crossed, CrossedSolver
from linkfit.linalg.factorizations import Cholesky, Elimination, dense
from linkfit.linalg.information import Bordered, BorderedSolver, IterativeSolver, Sparse
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.storage.archive import INTEGER, TRUTH, Reader, Writer, check_size, require
from linkfit.storage.crossed import restore_crossed, store_crossed
from linkfit.storage.schema import CovarianceRecord

_FACTORIZED_UP_TO = 2_500  # columns beside the largest factor, whose dense root takes 50 MB


@dataclass(frozen=True)
class SparseMeat(Sparse):
    """The sum of the products of clusters' scores, beside a huge factor with these coordinates (effects, levels)."""

    levels: Array = field(kw_only=True)

    @property
    def leading(self) -> Array:
        stack = np.array([[self.half[a, b] for b in self.levels] for a in self.levels])
        return stack + stack.swapaxes(0, 1)


def store_covariance(covariance: Covariance, arrays: Writer, with_rows: bool) -> CovarianceRecord:
    """Put a covariance's arrays in the file, and give the record of its form."""
    if isinstance(covariance, ShiftedCovariance):
        arrays.put("covariance/origin", covariance.origin)
        return store_covariance(covariance.inner, arrays, with_rows).model_copy(update={"centred": covariance.count})
    if isinstance(covariance, CovarianceDifference):
        less = store_covariance(covariance.subtracted, inner := Writer(), with_rows)
        arrays.adopt("less", inner)
        return store_covariance(covariance.added, arrays, with_rows).model_copy(update={"less": less})
    if isinstance(covariance, DenseCovariance):
        arrays.put("covariance/matrix", covariance.matrix)
        return CovarianceRecord(form="dense")
    if isinstance(covariance, PartialCovariance):
        arrays.put("covariance/matrix", covariance.matrix)
        arrays.put("covariance/positions", covariance.positions, INTEGER)
        arrays.put("covariance/free", covariance.free, TRUTH)
        return CovarianceRecord(form="partial")
    assert isinstance(covariance, ImplicitCovariance)
    solver, meat = covariance.solver, covariance.meat
    if isinstance(covariance, IterativeCovariance) and meat is not None and not with_rows:
        return store_covariance(_without_outcomes(covariance), arrays, with_rows)
    arrays.put("covariance/free", solver.free, TRUTH)
    if isinstance(solver, CrossedSolver):
        store_crossed("covariance", solver.information, arrays)
        return CovarianceRecord(form="crossed", scale=covariance.scale, **_store_meat(meat, arrays))
    if isinstance(solver, BorderedSolver):
        assert isinstance(solver.factor.rest, Cholesky)
        arrays.put("covariance/order", np.concatenate([solver.first, solver.second]), INTEGER)
        arrays.put("covariance/leading_root", solver.factor.root)
        arrays.put("covariance/border", solver.factor.half)
        arrays.put("covariance/rest_root", solver.factor.rest.lower)
        if isinstance(meat, OuterProducts) and not with_rows:
            meat = _anonymous(meat.scores, solver.second)
        return CovarianceRecord(form="bordered", scale=covariance.scale, **_store_meat(meat, arrays))
    arrays.put("covariance/half", solver.information.half)
    arrays.put("covariance/ridge", solver.extra)
    players = solver.information.shiftable.indices(len(solver.free))[:2]
    return CovarianceRecord(form="sparse", scale=covariance.scale, players=players, **_store_meat(meat, arrays))


def store_degrees_of_freedom(df: DegreesOfFreedom, arrays: Writer) -> bool:
    """Returns whether they are Satterthwaite's, which need more than one number."""
    if df.unmeasured is not None:
        arrays.put("covariance/unmeasured", df.unmeasured, TRUTH)
    if isinstance(df, Satterthwaite):
        arrays.put("covariance/changes", df.changes)
    return isinstance(df, Satterthwaite)


def restore_degrees_of_freedom(value: float, arrays: Reader, size: int) -> DegreesOfFreedom:
    name = "covariance/unmeasured"
    return DegreesOfFreedom(value, unmeasured=arrays.mask(name, size) if arrays.has(name) else None)


def restore_satterthwaite(covariance: Covariance, arrays: Reader) -> Satterthwaite:
    if not isinstance(covariance, DenseCovariance):
        raise ValueError("its degrees of freedom do not suit its covariance")
    changes = arrays.finite("covariance/changes", [None, *covariance.matrix.shape])
    return Satterthwaite(covariance=covariance.matrix, find_changes=changes.view)


def _without_outcomes(covariance: IterativeCovariance) -> Covariance:
    """Another form of a sandwich whose meat has an entry for each game or row, which would give away its outcome."""
    solver = covariance.solver
    if isinstance(solver, CrossedSolver) and solver.information.beside_largest > _FACTORIZED_UP_TO:
        return covariance.among(solver.information.placement.rest)
    if isinstance(solver, IterativeSolver) and not solver.information.can_be_whole:
        raise OptionError(
            f"With more than {limits.DENSE_COEFFICIENTS:,} players, a sandwich can be saved only in a form that tells "
            "the results of games. Save with data=True, or fit without cov= and cluster=."
        )
    return covariance.whole


def _anonymous(scores: AnyMatrix, rest: Array) -> Sparse | OuterProducts:
    """The smaller of two forms that depend on the scores only through U'U.

    A cluster's score for a level can be a single row's residual, which gives away its outcome.
    """
    clusters, size = scores.shape
    if isinstance(scores, np.ndarray):  # a root already, from a model that was loaded
        return OuterProducts(scores)
    touched = np.diff(scores.indptr).astype(float) - np.diff(scores[:, rest].indptr)
    as_product, as_root = 16 * (min(touched @ touched, size**2) + 2 * size * len(rest)), 8 * clusters * size
    check_size(0, int(min(as_product, as_root)))
    if as_product < as_root:
        return Sparse(scipy.sparse.csr_array(scores.T @ scores) / 2)
    # Turning the rows by a rotation that is then forgotten leaves just U'U, whatever their rank.
    rotation = scipy.stats.ortho_group.rvs(clusters, random_state=np.random.default_rng())
    return OuterProducts(np.ascontiguousarray(rotation @ scores))


def _store_meat(meat: OuterProducts | Crossed | Bordered | Sparse | None, arrays: Writer) -> dict[str, Any]:
    if isinstance(meat, OuterProducts):
        arrays.put("meat/root", meat.scores)
        return {"meat": "root", "root_rows": meat.scores.shape[0]}
    if isinstance(meat, Crossed):
        store_crossed("meat", meat, arrays)
        return {"meat": "crossed"}
    if isinstance(meat, Bordered):
        arrays.put("meat/leading", meat.leading)
        arrays.put("meat/border", meat.border)
        arrays.put("meat/rest", dense(meat.rest))
        return {"meat": "blocks"}
    if meat is not None:
        arrays.put("meat/half", meat.half)
        return {"meat": "sparse"}
    return {}


def restore_covariance(record: CovarianceRecord, arrays: Reader, size: int) -> Covariance:
    """The covariance of `size` parameters, from the arrays of the form that the record names."""
    covariance: Covariance
    if record.form == "dense":
        covariance = DenseCovariance(arrays.array("covariance/matrix", [size, size]))
    elif record.form == "partial":
        positions = arrays.indices("covariance/positions", None, size)
        matrix = arrays.array("covariance/matrix", [len(positions)] * 2)
        covariance = PartialCovariance(matrix, positions, arrays.mask("covariance/free", size))
    elif record.form == "crossed":
        covariance = _crossed_covariance(record, arrays, size)
    else:
        free, players = arrays.mask("covariance/free", size), slice(*record.players or (0,))
        solver = _bordered_solver(arrays, free) if record.form == "bordered" else _sparse_solver(arrays, free, players)
        covariance = inverse_of(solver, record.scale, _restore_meat(record, arrays, solver))
    if record.less:
        covariance = CovarianceDifference(covariance, restore_covariance(record.less, arrays.within("less"), size))
    if not record.centred:
        return covariance
    require(record.centred <= size, "it centres more parameters than it has")
    return ShiftedCovariance(covariance, record.centred, arrays.finite("covariance/origin", [size]))


def _crossed_covariance(record: CovarianceRecord, arrays: Reader, size: int) -> Covariance:
    solver = restore_crossed("covariance", arrays, size).factorize(arrays.mask("covariance/free", size))
    if solver is None:
        raise ValueError("the information is singular")
    meat: Any = restore_crossed("meat", arrays, size) if record.meat == "crossed" else None
    if record.meat == "root":
        meat = OuterProducts(arrays.matrix("meat/root", record.root_rows, size))
    return inverse_of(solver, record.scale, meat)


def _bordered_solver(arrays: Reader, free: Array) -> BorderedSolver:
    size = len(free)
    order, root = arrays.indices("covariance/order", size, size), arrays.finite("covariance/leading_root", [None] * 3)
    effects, columns, levels = root.shape
    require(effects == columns and 0 < effects * levels <= size, "the huge factor does not suit the model")
    require(np.bincount(order, minlength=size).all(), "covariance/order lists a parameter twice")
    first, second = np.split(order, [effects * levels])
    rest = arrays.finite("covariance/rest_root", [len(second)] * 2)
    require((rest.diagonal() > 0).all(), "covariance/rest_root is singular")
    border = arrays.matrix("covariance/border", len(first), len(second))
    return BorderedSolver(Elimination(root, border, Cholesky(rest)), first, second, free)


def _sparse_solver(arrays: Reader, free: Array, players: slice) -> IterativeSolver:
    information = Sparse(arrays.matrix("covariance/half", len(free), len(free)), shiftable=players)
    ridge = arrays.finite("covariance/ridge", [len(free)])
    diagonal = information.diagonal() + ridge
    require((diagonal[free] > 0).all(), "the information is singular")
    return IterativeSolver(information, free, ridge, diagonal)


def _restore_meat(
    record: CovarianceRecord, arrays: Reader, solver: BorderedSolver | IterativeSolver
) -> OuterProducts | Bordered | Sparse | None:
    size = len(solver.free)
    if record.meat is None:
        return None
    if record.meat == "root":
        return OuterProducts(arrays.matrix("meat/root", record.root_rows, size))
    if isinstance(solver, IterativeSolver):
        return Sparse(arrays.matrix("meat/half", size, size))
    first, second, stack = solver.first, solver.second, solver.factor.root
    if record.meat == "sparse":
        return SparseMeat(arrays.matrix("meat/half", size, size), levels=first.reshape(len(stack), -1))
    border = arrays.matrix("meat/border", len(first), len(second))
    return Bordered(
        arrays.array("meat/leading", stack.shape), border, arrays.array("meat/rest", [len(second)] * 2), first, second
    )
