"""Chess games in Portable Game Notation. Only their tags are read."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from linkfit.data.files.source import ReadOptions, reading
from linkfit.data.sources import Source
from linkfit.data.table import Table, from_frame
from linkfit.errors import DataError

_UNKNOWN = ("?", "", "-")


class PgnSource(Source):
    """A row for each game, and a column for each tag."""

    def __init__(self, path: Path, encoding: str):
        super().__init__(_read_tags(path, ReadOptions(encoding=encoding).encoding))
        self.paths = [path]

    def table(self, wanted: Sequence[str], labels: Collection[str] = (), every_row: bool = False) -> Table:
        return from_frame(self.data, wanted, partial(_place, self.paths[0].name))


def _place(file: str, position: int) -> str:
    return f"game {position + 1} of {file}"


def _read_tags(path: Path, encoding: str) -> pd.DataFrame:
    try:
        from chess.pgn import read_headers
    except ImportError:
        raise DataError(f"Reading {path.name} needs python-chess: pip install 'linkfit[pgn]'.") from None
    if not path.is_file():
        raise DataError(f"There is no file {str(path)!r}.")
    with reading(path.name, "PGN"), path.open(encoding=encoding) as file:
        try:
            games = [dict(tags) for tags in iter(partial(read_headers, file), None) if tags]
        except UnicodeError:
            raise DataError(
                f"{path.name} is not in {encoding}. Pass its encoding=, such as 'latin-1', or save it as UTF-8."
            ) from None
    if not games:
        raise DataError(f'{path.name} holds no games with tags such as [White "Tal"]. Is it a PGN file?')
    return pd.DataFrame({tag: _typed(values) for tag, values in pd.DataFrame(games, dtype="str").items()})


def _typed(values: pd.Series) -> pd.Series:
    """Tags such as WhiteElo are numbers."""
    values = values.str.strip()
    values = values.mask(values.isin(_UNKNOWN))
    return values.astype(float) if str(values.name).endswith("Elo") and values.dropna().str.isdigit().all() else values
