"""`--plot KIND=FILE`: write a result's figures."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from linkfit.cli.lists import split_assignment
from linkfit.cli.usage import Options, UsageError
from linkfit.data.writing import check_output, replacing
from linkfit.fitted import Presentable

_FORMATS = (".png", ".svg", ".pdf")
_DOTS_PER_INCH = 300  # what journals ask of a PNG


def _requested(output: Options) -> list[tuple[str | None, str]]:
    """Each figure's kind, which is None for the usual one, and its file."""
    pairs = [split_assignment(word) for word in output.get("plot", ())]
    return [(None, first) if path is None else (first.replace("-", "_"), path) for first, path in pairs]


def check_figures(output: Options, taken: Collection[Path] = ()) -> None:
    """Refuse a file that cannot be written, or that another output has `taken`, before any time is spent on a fit."""
    paths = [path for _, path in _requested(output)]
    for path in paths:
        if Path(path).suffix.lower() not in _FORMATS:
            raise UsageError(
                f"--plot takes a kind and a .png, .svg or .pdf file, such as forest=forest.pdf, not {path!r}."
            )
    targets = [*taken, *(check_output(path, kind="figure") for path in paths)]
    if len(set(targets)) < len(targets):
        raise UsageError("--plot names a file that another output takes too. Give each its own.")


def write_figures(result: Presentable, output: Options) -> None:
    for kind, path in _requested(output):
        from linkfit.present.canvas import offscreen_figure

        presenter, options = result.presenter(), dict[str, Any]()
        if kind is None:
            kind, options = presenter.usual_plot()
        figure = offscreen_figure(presenter.panels(kind, **options))
        with replacing(path, kind="figure") as temporary:
            figure.savefig(temporary, dpi=_DOTS_PER_INCH)
