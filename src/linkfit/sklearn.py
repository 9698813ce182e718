"""`lf.fit` as scikit-learn estimators, for `Pipeline`, `GridSearchCV` and `cross_val_score`."""

from typing import Any, Self

import numpy as np
import pandas as pd

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
except ImportError as error:
    raise ImportError("linkfit.sklearn needs scikit-learn. Run: pip install 'linkfit[sklearn]'") from error
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from linkfit.api.fit import fit
from linkfit.data.labels import as_label
from linkfit.data.table import column_names, from_frame
from linkfit.errors import DataError, OptionError, warn
from linkfit.families import find_family
from linkfit.families.base import Family
from linkfit.families.links import Link
from linkfit.numerics.types import Array
from linkfit.shrinkage.penalty import ElasticNet


class _Estimator(BaseEstimator):
    """What the regressor and the classifier share: making a frame of X and y, and fitting it."""

    formula: str
    link: Link | str | None
    method: str | None
    penalty: ElasticNet | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True  # such rows are left out, as by lf.fit
        return tags

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """A frame keeps its names and types. The columns of an array are x0, x1 and so on."""
        if hasattr(X, "columns") and not isinstance(getattr(X, "columns", None), pd.RangeIndex):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return from_frame(X, column_names(X)).frame()
        array = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(array.shape[1])])
        return pd.DataFrame(array, columns=names)

    def _fit(self, X: Any, y: Any, sample_weight: Any, family: Family | str, exposure: str | None = None) -> Self:
        if "~" in self.formula:
            raise OptionError(f"The outcome is y, so give only the right side of the formula, not {self.formula!r}.")
        frame = self._frame(X, reset=True)
        check_consistent_length(frame, y, sample_weight)
        outcome, weights = _unused("y", frame), None
        frame[outcome] = y
        if sample_weight is not None:
            weights = _unused("sample_weight", frame)
            frame[weights] = column_or_1d(sample_weight, dtype=float)
            if not frame[weights].any():
                raise DataError("Every sample_weight is zero, so no row is left to fit.")
        formula = f"{outcome} ~ {self.formula}"
        options: dict[str, Any] = {"exposure": exposure, "method": self.method, "penalty": self.penalty}
        self.result_ = fit(formula, frame, family, self.link, weights=weights, **options)
        return self

    def _means(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.result_.predict(self._frame(X, reset=False))


class Regressor(RegressorMixin, _Estimator):
    """Predicts the mean. `formula` is the right side, by default every column, and `result_` is the `Fit`.

    The other options are those of `lf.fit`, and `sample_weight` is its `weights=`.

    >>> cross_val_score(Regressor("wool * tension", family="negbin"), X, y, scoring="neg_mean_poisson_deviance")
    >>> GridSearchCV(Regressor(), {"penalty": [lf.ElasticNet(strength) for strength in (1, 0.1)]}).fit(X, y)
    """

    def __init__(
        self,
        formula: str = ".",
        family: Family | str = "gaussian",
        link: Link | str | None = None,
        *,
        exposure: str | None = None,
        method: str | None = None,
        penalty: ElasticNet | None = None,
    ):
        self.formula, self.family, self.link, self.exposure, self.method = formula, family, link, exposure, method
        self.penalty = penalty

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if find_family(self.family).is_categorical:
            raise OptionError(f"family={self.family!r} predicts categories. Use linkfit.sklearn.Classifier.")
        return self._fit(X, column_or_1d(y, dtype=float, warn=True), sample_weight, self.family, self.exposure)

    def predict(self, X: Any) -> Array:
        """NaN where a predictor is missing."""
        return self._means(X).to_numpy(copy=True)


class Classifier(ClassifierMixin, _Estimator):
    """Predicts a class, by default with a binomial model for two and a multinomial for more.

    `formula` is the right side, by default every column, and `result_` is the `Fit`. The other options are those
    of `lf.fit`, and `sample_weight` is its `weights=`.
    """

    def __init__(
        self,
        formula: str = ".",
        family: Family | str | None = None,
        link: Link | str | None = None,
        *,
        method: str | None = None,
        penalty: ElasticNet | None = None,
    ):
        self.formula, self.family, self.link, self.method, self.penalty = formula, family, link, method, penalty

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        check_consistent_length(labels, sample_weight)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) == 1:
            raise DataError(f"y has only one class, {as_label(self.classes_[0])!r}, and needs at least two.")
        self.class_count_ = np.bincount(
            codes, None if sample_weight is None else column_or_1d(sample_weight, dtype=float)
        )
        family = self.family or ("binomial" if len(self.classes_) == 2 else "multinomial")
        if not find_family(family).has_trials:
            raise OptionError(f"family={family!r} does not predict categories. Use linkfit.sklearn.Regressor.")
        is_ordered = getattr(getattr(y, "dtype", None), "ordered", False)
        return self._fit(X, pd.Categorical(y if is_ordered else labels), sample_weight, family)

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`; NaN where a predictor is missing."""
        chances = self._means(X)
        if isinstance(chances, pd.Series):
            chances = pd.DataFrame(dict(zip(self.result_.family.form.categories, (1 - chances, chances), strict=True)))
        return chances.reindex(columns=list(map(as_label, self.classes_)), fill_value=0.0).to_numpy(copy=True)

    def predict(self, X: Any) -> Array:
        """The likeliest class. Where the model gives no probabilities it is the commonest, with a warning."""
        chances = self.predict_proba(X)
        if (unknown := np.isnan(chances).any(axis=1)).any():
            warn(
                f"{unknown.sum():,} of these rows have no probabilities, first at position {unknown.argmax()}: a "
                "predictor is missing, or separation leaves them open. They get the commonest class. Put an imputer "
                "before the classifier, or for separation use method='firth'."
            )
            chances[unknown] = self.class_count_
        return self.classes_[chances.argmax(axis=1)]


def _unused(name: str, frame: pd.DataFrame) -> str:
    return _unused(f"{name}_", frame) if name in frame else name
