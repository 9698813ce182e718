"""Cubic splines of one variable, in the basis that makes their roughness ∫f''² a weighted sum of squares.

A natural or cyclic spline is fixed by its values v at the knots. Its second derivatives there are B⁻¹Dv, where D takes
differences of slopes and B is tridiagonal, and its roughness is v'D'B⁻¹Dv. The basis is that form's eigenvectors.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from linkfit.design.design import COMPILED_ROWS
from linkfit.formula.transforms import State
from linkfit.numerics.types import Array


@dataclass(frozen=True, eq=False)
class SplineBasis:
    """The constant comes first, then a natural spline's straight line, and then ever rougher curves."""

    knots: Array
    values: Array  # of each function (rows) at the knots; a cyclic one's last knot is its first, and is left out
    roughness: Array  # of each function, relative to that of a single smooth arch

    @classmethod
    def at(cls, knots: Array, cyclic: bool) -> "SplineBasis":
        """The basis on these knots, in which each function has a mean square of 1 over them."""
        differences, band = _second_differences(knots, cyclic)
        _, singular, vectors = np.linalg.svd(np.linalg.solve(np.linalg.cholesky(band), differences))
        size, smooth = len(vectors), [np.ones(len(vectors))]
        if not cyclic:
            smooth.append((knots - knots.mean()) / knots.std())
        rough = size - len(smooth)
        roughness = singular[:rough][::-1] ** 2
        # On even knots roughness grows as the fourth power of the frequency. The median is safe from an outlier.
        roughness *= np.median(((np.arange(rough) + 1.5) / 1.5) ** 4) / np.median(roughness)
        values = np.vstack([*smooth, np.sqrt(size) * vectors[:rough][::-1]])
        return cls(knots, values, np.append(np.zeros(len(smooth)), roughness))

    def state(self) -> State:
        """What a model file keeps. Eigenvectors can differ between machines, so it is the functions themselves."""
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}

    @property
    def is_cyclic(self) -> bool:
        return self.values.shape[1] < len(self.knots)

    @cached_property
    def cubics(self) -> Array:
        """The coefficients (functions, pieces, powers of the distance from a piece's start). The ends are straight."""
        differences, band = _second_differences(self.knots, self.is_cyclic)
        values, widths = self.values, np.diff(self.knots)
        bends = np.linalg.solve(band, differences @ values.T).T
        if self.is_cyclic:
            values, bends = (np.hstack([each, each[:, :1]]) for each in (values, bends))
        else:
            bends = np.hstack([0 * bends[:, :1], bends, 0 * bends[:, :1]])
        chords = np.diff(values) / widths
        cubics = np.zeros((len(values), len(self.knots) + 1, 4))
        cubics[:, 1:, 0] = values
        cubics[:, 1:-1, 1] = chords - widths * (2 * bends[:, :-1] + bends[:, 1:]) / 6
        cubics[:, 1:-1, 2], cubics[:, 1:-1, 3] = bends[:, :-1] / 2, np.diff(bends) / (6 * widths)
        cubics[:, 0, :2] = cubics[:, 1, :2]
        cubics[:, -1, 1] = chords[:, -1] + widths[-1] * (bends[:, -2] + 2 * bends[:, -1]) / 6
        return cubics

    def wrapped(self, x: Array) -> Array:
        return wrap(x, self.knots[0], self.knots[-1]) if self.is_cyclic else x

    def __call__(self, x: Array, cubics: Array | None = None) -> Array:
        """The functions (rows) at these values, or other piecewise cubics on the same knots."""
        x, cubics = self.wrapped(x), self.cubics if cubics is None else cubics
        if len(x) >= COMPILED_ROWS:
            from linkfit.terms.compiled.splines import evaluate

            return evaluate(x, self.knots, np.ascontiguousarray(cubics))
        pieces = np.searchsorted(self.knots, x, "right")
        distances, columns = x - self.knots[np.maximum(pieces - 1, 0)], cubics[:, :, 3].take(pieces, axis=1)
        for power in (2, 1, 0):
            columns *= distances
            columns += cubics[:, :, power].take(pieces, axis=1)
        return columns

    def totals(self, x: Array, counts: Array) -> Array:
        """The total of each function over these values, each taken so many times."""
        if len(x) < COMPILED_ROWS:
            return self(x) @ counts
        from linkfit.terms.compiled.splines import moments

        return np.tensordot(self.cubics, moments(self.wrapped(x), counts, self.knots))

    def slopes(self, x: Array) -> Array:
        return self(x, np.roll(self.cubics * np.arange(4), -1, axis=2))


def wrap(x: Array, low: float, high: float) -> Array:
    """Values inside the period keep every digit."""
    return np.where((x < low) | (x > high), low + (x - low) % (high - low), x)


def _second_differences(knots: Array, cyclic: bool) -> tuple[Array, Array]:
    """D and B, with a row for each knot at which the second derivative is free."""
    widths, size = np.diff(knots), len(knots) - cyclic
    starts, ends = np.eye(size)[: len(widths)], np.eye(size)[np.arange(1, len(knots)) % size]
    differences = -(ends - starts).T @ ((ends - starts) / widths[:, None])
    band = (starts.T * widths) @ (starts / 3 + ends / 6) + (ends.T * widths) @ (ends / 3 + starts / 6)
    return (differences, band) if cyclic else (differences[1:-1], band[1:-1, 1:-1])
