"""Transforms that learn from the data fitted, and apply what they learned to any later data."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from linkfit import limits
from linkfit.formula.values import VariableValues
from linkfit.numerics.types import Array

# Plain numbers and lists, so that a saved model can hold them as JSON.
State = dict[str, Any]
_VANISHING = 1e-16  # a polynomial whose squared norm falls by this factor is only rounding error


class Transform(NamedTuple):
    """A function that learns from the data. `learn` raises ValueError for what it cannot do.

    `apply` gives a column, or a row for each column of a basis. `slope` gives their derivatives in the argument.
    """

    learn: Callable[..., State]
    apply: Callable[..., Array]
    slope: Callable[..., Array | float]


def _learn_center(x: VariableValues) -> State:
    return {"mean": float(x.mean()), "sd": 1.0}


def _learn_scale(x: VariableValues) -> State:
    mean = float(x.mean())
    squares = x.mean(lambda values: (values - mean) ** 2) * x.count
    if not squares > 0:
        raise ValueError("its values are all the same")
    return {"mean": mean, "sd": float(np.sqrt(squares / (x.count - 1)))}


def _standardize(x: Array, mean: float, sd: float) -> Array:
    return (x - mean) / sd


def _whole(value: object, name: str, least: int) -> int:
    if not isinstance(value, int | float) or not least <= value <= limits.BASIS_COLUMNS or value % 1:
        raise ValueError(f"{name} must be a whole number from {least} to {limits.BASIS_COLUMNS:,}")
    return int(value)


def _learn_poly(x: VariableValues, degree: float = 1, raw: bool = False) -> State:
    """The three-term recurrence of the polynomials that are orthogonal on the data, as in R."""
    degree = _whole(degree, "the degree", 1)
    if raw:
        return {"degree": degree, "centres": None, "norms": None}
    centres, norms = [float(x.mean())], [x.count]
    for k in range(1, degree + 1):
        square, moment = x.mean(partial(_last_moments, centres, norms))
        if not square * x.count > (_VANISHING * norms[k - 1] * norms[1] / norms[0] if k > 1 else 0):
            raise ValueError("the degree must be less than the number of distinct values")
        centres.append(centres[0] + float(moment / square))
        norms.append(float(square * x.count))
    return {"degree": degree, "centres": centres[:-1], "norms": norms}


def _last_moments(centres: Sequence[float], norms: Sequence[float], x: Array) -> Array:
    square = _monic(x, centres, norms)[-1] ** 2
    return np.stack([square, square * (x - centres[0])])


def _monic(x: Array, centres: Sequence[float], norms: Sequence[float]) -> list[Array]:
    """The orthogonal polynomials from degree 1, each with a leading coefficient of 1."""
    columns = [np.ones_like(x), x - centres[0]]
    for k in range(1, len(centres)):
        columns.append((x - centres[k]) * columns[k] - norms[k] / norms[k - 1] * columns[k - 1])
    return columns[1:]


def _poly(x: Array, degree: int, centres: Sequence[float] | None, norms: Sequence[float]) -> Array:
    if centres is None:
        return np.stack([x**power for power in range(1, degree + 1)])
    return np.stack([column / np.sqrt(norm) for column, norm in zip(_monic(x, centres, norms), norms[1:], strict=True)])


def _poly_slope(x: Array, degree: int, centres: Sequence[float] | None, norms: Sequence[float]) -> Array:
    if centres is None:
        return np.stack([power * x ** (power - 1) for power in range(1, degree + 1)])
    slopes = [np.zeros_like(x), np.ones_like(x)]
    for k, column in enumerate(_monic(x, centres, norms)[:-1], 1):
        slopes.append(column + (x - centres[k]) * slopes[k] - norms[k] / norms[k - 1] * slopes[k - 1])
    return np.stack(slopes[1:]) / np.sqrt(norms[1:])[:, None]


def _learn_knots(x: VariableValues, count: int, knots: Any, boundary: Any) -> list[float]:
    """The boundary, by default the ends of the data, with the given knots or `count` quantiles inside it."""
    if boundary is None:
        low, high = x.range()
    else:
        ends = np.sort(np.atleast_1d(np.asarray(boundary, float)))
        if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
            raise ValueError("Boundary.knots must be two different numbers")
        low, high = ends.tolist()
        if not (x := x.between(low, high)).count:
            raise ValueError("no value lies between its Boundary.knots")
    if not low < high:
        raise ValueError("its values are all the same")
    if knots is not None:
        inner = np.sort(np.atleast_1d(np.asarray(knots, float)))
        if inner.size > limits.BASIS_COLUMNS:
            raise ValueError(f"it has {inner.size:,} knots, and the limit is {limits.BASIS_COLUMNS:,}")
    else:
        inner = x.quantiles(np.arange(1, count + 1) / (count + 1))
        for end, others in ((low, inner[inner > low][:1]), (high, inner[inner < high][-1:])):
            if len(others):  # as R does, move knots that tie with an end an eighth of the way to the next
                inner[inner == end] += (others[0] - end) / 8
    if inner.ndim > 1 or not ((low < inner) & (inner < high)).all():
        raise ValueError(f"its knots must lie strictly between {low:g} and {high:g}; lower df, or give knots=[...]")
    return [low, *inner.tolist(), high]


def _learn_bs(
    x: VariableValues, df: float | None = None, knots: Any = None, degree: float = 3, boundary: Any = None
) -> State:
    degree = _whole(degree, "the degree", 1)
    count = 0 if df is None else _whole(df, "df", degree) - degree
    return {"knots": _learn_knots(x, count, knots, boundary), "degree": degree}


def _learn_ns(x: VariableValues, df: float = 1, knots: Any = None, boundary: Any = None) -> State:
    return {"knots": _learn_knots(x, _whole(df, "df", 1) - 1, knots, boundary)}


def _b_splines(knots: Sequence[float], degree: int) -> "scipy.interpolate.BSpline":
    """The basis without its first function, which the intercept replaces."""
    padded = np.array([knots[0]] * degree + list(knots) + [knots[-1]] * degree)
    return scipy.interpolate.BSpline(padded, np.eye(len(padded) - degree - 1)[:, 1:], degree)


def _bs(x: Array, knots: Sequence[float], degree: int) -> Array:
    return np.ascontiguousarray(_b_splines(knots, degree)(x).T)


def _bs_slope(x: Array, knots: Sequence[float], degree: int) -> Array:
    basis = _b_splines(knots, degree)
    return (basis(x, nu=1) + basis(np.nextafter(x, -np.inf), nu=1)).T / 2  # a linear spline has a kink at each knot


def _natural_splines(knots: Sequence[float]) -> Any:
    """Cubic B-splines combined to have no curvature at the ends."""
    basis = _b_splines(knots, 3)
    rotation = np.linalg.qr(basis([knots[0], knots[-1]], nu=2).T, mode="complete").Q[:, 2:]
    return scipy.interpolate.BSpline(basis.t, basis.c @ rotation, 3)


def _ns(x: Array, knots: Sequence[float]) -> Array:
    """The natural splines, which continue beyond their ends as straight lines."""
    natural, inside = _natural_splines(knots), np.clip(x, knots[0], knots[-1])
    values, beyond = natural(inside), np.flatnonzero(x != inside)
    values[beyond] += natural(inside[beyond], nu=1) * (x - inside)[beyond, None]
    return np.ascontiguousarray(values.T)


def _ns_slope(x: Array, knots: Sequence[float]) -> Array:
    return _natural_splines(knots)(np.clip(x, knots[0], knots[-1]), nu=1).T


TRANSFORMS = {
    "center": Transform(_learn_center, _standardize, lambda x, mean, sd: 1.0),
    "scale": Transform(_learn_scale, _standardize, lambda x, mean, sd: 1 / sd),
    "poly": Transform(_learn_poly, _poly, _poly_slope),
    "bs": Transform(_learn_bs, _bs, _bs_slope),
    "ns": Transform(_learn_ns, _ns, _ns_slope),
}
