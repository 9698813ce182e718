"""`lf.ElasticNet`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from linkfit.errors import FormulaError, OptionError
from linkfit.formula.terms import Term
from linkfit.model.specification import Specification

MOST_FOLDS = 1_000


@dataclass(frozen=True)
class ElasticNet:
    """A penalty for `lf.fit`, from the lasso (`l1_ratio=1`) to ridge regression (`l1_ratio=0`).

    The fit minimises `deviance / (2 × total weight) + strength × Σ (l1_ratio·|sβ| + (1 − l1_ratio)·(sβ)² / 2)`.
    Intercepts, cutpoints and the family's own parameters are not penalized. A penalized factor has a coefficient
    for every level.

    Parameters
    ----------
    strength
        A number, or a list of them to choose from. By default it is chosen from a path of 100, as the one with
        the least cross-validated deviance.
    l1_ratio
        The lasso's share of the penalty.
    standardize
        Whether s is each column's weighted standard deviation, or 1.
    free
        Terms that are not penalized, such as `["treatment"]`.
    folds
        How many to cross-validate with, or a column that gives each row's. With `cluster=`, a cluster is in one fold.
    seed
        Of the rows' division into folds.

    Examples
    --------
    >>> fit = lf.fit("switch ~ .", lf.datasets.load("wells"), "binomial", penalty=lf.ElasticNet())
    >>> fit.strength, fit.coef, fit.path
    """

    strength: float | Sequence[float] | None = None
    l1_ratio: float = 1.0
    standardize: bool = True
    free: Sequence[str] | str = ()
    folds: int | str = 10
    seed: int = 0

    def __post_init__(self) -> None:
        is_list = not isinstance(self.strength, str) and hasattr(self.strength, "__iter__")
        given: Any = list(self.strength) if is_list else [] if self.strength is None else [self.strength]  # type: ignore[arg-type]
        if not all(_is_number(each) and 0 <= each < math.inf for each in given) or (is_list and not given):
            raise OptionError(f"strength must be a number of at least 0, or a list of them, not {self.strength!r}.")
        if not (_is_number(self.l1_ratio) and 0 <= self.l1_ratio <= 1):
            raise OptionError(f"l1_ratio must be from 0 (ridge) to 1 (lasso), not {self.l1_ratio!r}.")
        if self.standardize not in (True, False):
            raise OptionError(f"standardize must be True or False, not {self.standardize!r}.")
        free = (self.free,) if isinstance(self.free, str) or not hasattr(self.free, "__iter__") else tuple(self.free)
        if not all(isinstance(term, str) for term in free):
            raise OptionError(f"free takes terms of the formula, such as ['age', 'sex'], not {self.free!r}.")
        if not (isinstance(self.folds, str) or (isinstance(self.folds, Integral) and 2 <= self.folds <= MOST_FOLDS)):
            raise OptionError(f"folds must be from 2 to {MOST_FOLDS:,}, or the name of a column, not {self.folds!r}.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise OptionError(f"seed must be a whole number of at least 0, not {self.seed!r}.")
        strengths = tuple(sorted(set(map(float, given)), reverse=True))
        object.__setattr__(self, "strength", strengths if is_list else strengths[0] if strengths else None)
        object.__setattr__(self, "free", free)

    @property
    def is_cross_validated(self) -> bool:
        return not isinstance(self.strength, float)

    @property
    def title(self) -> str:
        return {1.0: "lasso", 0.0: "ridge"}.get(self.l1_ratio, f"elastic net with l1_ratio {self.l1_ratio:g}")

    def applied(self, spec: Specification) -> Specification:
        """The specification in which every term but the free ones is penalized."""
        if spec.bars or spec.smooths or spec.formula.set_columns:
            raise OptionError(
                "penalty= is for a model without group-level terms, smooths or strata(). Use a factor or a spline "
                "in their place, such as C(g) or ns(x, df=8), which the penalty then shrinks."
            )
        free = frozenset(term for name in self.free for term in _named_terms(spec, name))
        if all(term in free for formula in spec.formulas for term in formula.fixed.terms):
            raise OptionError("The model has no term to penalize. Leave out penalty=, or free fewer terms.")
        return replace(spec, unpenalized=free)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _named_terms(spec: Specification, name: str) -> list[Term]:
    """The term of this name, in each of the formulas that has it."""
    found, errors = [], []
    for formula in spec.formulas:
        try:
            found.append(formula.find_term(name))
        except FormulaError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found
