"""The numbers of `lf.network_meta`: every pair of treatments, their ranking, and whether the evidence agrees."""

import math
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import scipy

from linkfit.data.labels import Label
from linkfit.errors import FitError, check_choice
from linkfit.inference.wald import exponentiated
from linkfit.meta.fitting import ResultClasses
from linkfit.meta.network.arms import arm_values, chosen_arms, comparison_counts, zero_cells
from linkfit.meta.network.fitting import SPLIT, analyse_network, effect_columns, effect_name
from linkfit.meta.reading import label_index
from linkfit.meta.synthesis import USUAL_LEVEL, Synthesis
from linkfit.model.omissions import Omissions
from linkfit.numerics.types import Array
from linkfit.progress import progress
from linkfit.results.base import threaded

_SPLIT_COLUMNS = ["studies", "direct", "indirect", "difference", "se", "lower", "upper", "pvalue"]


class NetworkResult(Synthesis):
    """What the fit and the posterior of a network share. `nobs` counts the arms."""

    rows: pd.DataFrame | None
    _alternatives = "league() and ranking()"
    unsaved = ("inconsistency",)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.treatments):,} treatments in {self.review.count:,} studies>"

    @property
    def treatments(self) -> list[Label]:
        """The reference first."""
        return list(self.review.treatments)

    def combined(self, names: list[str], weights: Array, level: float) -> pd.DataFrame:
        """`estimate`, `se`, `lower`, `upper` and `pvalue` of weighted sums (rows) of these coefficients."""
        raise NotImplementedError

    def _chance_above(self) -> Array:
        """(treatments, treatments): that the row's effect is above the column's."""
        raise NotImplementedError

    @property
    def effect_names(self) -> list[str]:
        """The coefficients of all the treatments but the reference."""
        return list(map(effect_name, self.treatments[1:]))

    def _pair_index(self, pairs: list[tuple[int, int]]) -> pd.MultiIndex:
        labels = label_index(self.treatments)
        return pd.MultiIndex.from_arrays(
            [labels[list(side)] for side in zip(*pairs, strict=True)], names=["treatment", "versus"]
        )

    def league(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """For each pair `(B, C)` in both orders, B's effect less C's: `estimate`, `se`, `lower` and `upper`.

        With `exponentiate`, the estimate and its limits are ratios.
        """
        if exponentiate and not self.review.plan.measure.is_ratio:
            raise FitError(f"A {self.review.plan.measure.noun} is no logarithm, so exponentiate= has no meaning here.")
        pairs, units = list(permutations(range(len(self.treatments)), 2)), np.eye(len(self.treatments))[:, 1:]
        table = self.combined(self.effect_names, np.array([units[b] - units[c] for b, c in pairs]), level)
        table = table[["estimate", "se", "lower", "upper"]].set_axis(self._pair_index(pairs))
        return (exponentiated(table) if exponentiate else table).sort_index()

    def ranking(self, better: str = "lower") -> pd.DataFrame:
        """The treatments, best first: `score`, the expected `rank`, and the `estimate` against the reference.

        The score is the chance of beating another treatment taken at random: a posterior's SUCRA, or a fit's P-score.
        `better` is "lower" where the outcome is bad, such as deaths, and "higher" where it is good.
        """
        check_choice("better", better, ("lower", "higher"))
        count, above = len(self.treatments), self._chance_above()
        np.fill_diagonal(above, 0)
        beaten = above.sum(axis=1 if better == "higher" else 0)
        columns = {
            "score": beaten / (count - 1),
            "rank": count - beaten,
            "estimate": [0.0, *self.coef[self.effect_names]],
        }
        return pd.DataFrame(columns, label_index(self.treatments, "treatment")).sort_values("rank", kind="stable")

    def heterogeneity(self) -> pd.Series:
        """Cochran's `q` about the common-effect network, its `df` and `pvalue`, and `i_squared` = (Q - df) / Q.

        It holds both the differences between studies of one comparison and those between the paths of evidence.
        """
        return self._table("heterogeneity", USUAL_LEVEL, self._heterogeneity).iloc[0].rename(None)

    def _heterogeneity(self, level: float) -> pd.DataFrame:
        arms, measure = self.require_studies("heterogeneity()"), self.review.plan.measure
        arms = chosen_arms(arms, ~zero_cells(arms, measure)[1])
        (values, variances), codes = arm_values(arms, measure), arms["study"].cat.codes.to_numpy()
        totals = np.bincount(codes, 1 / variances)
        outcome, *columns = (
            (column - (np.bincount(codes, column / variances) / totals)[codes]) / np.sqrt(variances)
            for column in (values, *effect_columns(arms, self.treatments)[1:])
        )
        solution, _, rank, _ = np.linalg.lstsq(np.transpose(columns), outcome)
        df = len(arms) - len(totals) - rank
        q = float(((outcome - solution @ columns) ** 2).sum()) if df else 0.0
        found = {"q": q, "df": df, "pvalue": scipy.special.chdtrc(df, q) if df else math.nan}
        return pd.DataFrame([found | {"i_squared": 1 - df / q if q > df else 0.0}], dtype=float)

    @threaded
    def inconsistency(self, level: float = 0.95) -> pd.DataFrame:
        """For each pair `(B, C)` that some `studies` compare: B less C by `direct` and by `indirect` evidence.

        The `difference` has `se`, `lower`, `upper` and `pvalue`. It is NaN where there is no indirect evidence. Each
        row is a refit, with one spread for both kinds of evidence.
        """
        return self._table("inconsistency", level, self._inconsistency)

    def _inconsistency(self, level: float) -> pd.DataFrame:
        arms, review = self.require_studies("inconsistency()"), self.review
        counts, units = comparison_counts(arms, review.treatments), np.eye(len(review.treatments))[:, 1:]
        pairs, rows = [(b, c) for c, b in combinations(range(len(counts)), 2) if counts[b, c]], []
        classes = ResultClasses(type(self), type(self))
        with progress("Splitting each comparison", len(pairs)) as tick:
            for b, c in pairs:
                contrast = units[b] - units[c]
                split = analyse_network(arms, review.treatments, review.plan, Omissions(), classes, (b, c))
                if split is None:
                    direct = self.combined(self.effect_names, contrast[None], level).iloc[0, 0]
                    rows.append([counts[b, c], direct, *[math.nan] * 6])
                else:
                    weights = np.array([[*contrast, 1], [*contrast, 0], [*0 * contrast, 1]])
                    found = split.combined([*self.effect_names, SPLIT], weights, level)
                    rows.append([counts[b, c], *found["estimate"], *found.iloc[2][_SPLIT_COLUMNS[4:]]])
                tick(1)
        return pd.DataFrame(rows, self._pair_index(pairs), _SPLIT_COLUMNS).sort_index()
