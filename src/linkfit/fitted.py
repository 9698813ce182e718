"""The classes that users get: a result's numbers, joined to its summary, plots, report and file.

Matplotlib and Pydantic take longer to load than a fit takes, so what needs them is imported on first use.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkfit.data.writing import replacing
from linkfit.numerics.threads import using_threads
from linkfit.present import fit_summary, posterior_summary
from linkfit.present.each_summary import summarize_each
from linkfit.present.summary import Summary
from linkfit.results.base import Result, threaded
from linkfit.results.each import EachResult
from linkfit.results.fit import FitResult
from linkfit.results.pooled import PooledResult
from linkfit.results.posterior import PosteriorResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from linkfit.present.presenter import Presenter
    from linkfit.present.report.page import Page
    from linkfit.storage.results import Codec


class Presentable(Result):
    """A result that can be shown and saved. Each kind of analysis has its own presenter and codec."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.present.presenter import RegressionPresenter

        return RegressionPresenter(self)

    @classmethod
    def codec(cls) -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.storage.results import Codec

        return Codec()

    def plot(self, kind: str | None = None, *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """A Matplotlib figure; without `kind`, the most useful one for this model."""
        return self.presenter().plot(kind, ax, **options)

    def report(self, path: str | os.PathLike[str], *, labels: bool = False) -> Path:
        """Write one self-contained HTML page: the model in words, its estimates, checks and plots.

        A report is made to be passed on, so it gives rows by position and groups by rank, unless `labels` is True.
        """
        return _write_report(lambda: self.presenter().page(labels), path, self.threads)

    def save(self, path: str | os.PathLike[str], *, data: bool = False) -> Path:
        """Write a file for `lf.load`. It holds no rows of the data unless `data` is True."""
        from linkfit.storage import files, results

        return files.save(partial(results.store_result, self, self.codec()), path, data, self.threads)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class Fit(Presentable, FitResult):
    """A model fitted by maximum likelihood. `summary()` shows it; `coef`, `se` and `tidy()` give its numbers."""

    @threaded
    def summary(self) -> Summary:
        """The coefficient table and measures of fit, with the event modelled, references and rows left out."""
        return fit_summary.of_fit(self)


class Pooled(PooledResult, Fit):
    """A model's estimates, combined over multiple imputations. `fits` holds the fit of each."""

    def summary(self) -> Summary:
        """The coefficient table, with the fraction of each coefficient's information that is missing."""
        return fit_summary.of_pooled(self)

    def report(self, path: str | os.PathLike[str], *, labels: bool = False) -> Path:
        """Write one HTML page, with the pooled estimates and the checks of the first imputation."""
        from linkfit.present.report.bundles import pooled_page

        return _write_report(partial(pooled_page, self, labels), path, self.threads)

    def save(self, path: str | os.PathLike[str], *, data: bool = False) -> Path:
        """Write all the `fits` to one file, which `lf.load` pools again. `data=True` keeps their rows."""
        from linkfit.storage import bundles, files

        return files.save(partial(bundles.store_bundle, self.fits, self.codec(), None), path, data, self.threads)


class Fits(EachResult[Fit]):
    """One model, fitted to each level of a column. `tidy()` has all the estimates, and `fits[level]` is a `Fit`."""

    def summary(self) -> Summary:
        """How each term's estimates are spread over the levels, and which levels had trouble."""
        return summarize_each(self)

    def plot(
        self, kind: str | None = None, *, term: Any = None, level: float = 0.95, ax: "Axes | None" = None
    ) -> "Figure":
        """One term, by default the first slope, in every level: "coefficients" with intervals, or a "volcano"."""
        from linkfit.present.canvas import figure_of
        from linkfit.present.figures.each import panel_of_each

        return figure_of([panel_of_each(self, kind, term, level)], ax)

    def report(self, path: str | os.PathLike[str], *, labels: bool = False) -> Path:
        """Write one HTML page on each term across the levels, which it names only if `labels` is True."""
        from linkfit.present.report.bundles import each_page

        return _write_report(partial(each_page, self, labels), path, self.threads)

    def save(self, path: str | os.PathLike[str], *, data: bool = False) -> Path:
        """Write every level's fit to one file for `lf.load`. It holds no rows of the data unless `data` is True."""
        from linkfit.storage import bundles, files

        store = partial(bundles.store_bundle, self.values(), Fit.codec(), bundles.store_levels(self))
        return files.save(store, path, data, self.threads)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class Posterior(Presentable, PosteriorResult):
    """Draws from a model's posterior. `summary()` shows them; `tidy()` and `draws[name]` give their numbers."""

    @threaded
    def summary(self) -> Summary:
        """The posterior's table and checks, with the priors, the event modelled, references and rows left out."""
        return posterior_summary.of_posterior(self)


def _write_report(page: Callable[[], "Page"], path: str | os.PathLike[str], threads: int | None) -> Path:
    """The path is checked before the page is made, which can take a while."""
    with replacing(path, kind="HTML page") as temporary, using_threads(threads):
        temporary.write_text(page().html(), encoding="utf-8")
    return Path(path)
