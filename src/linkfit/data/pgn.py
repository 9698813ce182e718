"""Chess games in Portable Game Notation. Only their tags are read."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from linkfit.data.files.reader import ReadOptions, reading
from linkfit.data.sources import Source
from linkfit.data.table import Table, from_frame
from linkfit.errors import DataError

_TAG = re.compile(r'(?:^\s*|(?<=1-0|0-1|1/2)\s*|(?<=\*)\s*)(\[\w+\s+".*"\])')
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
            lines: Any = SimpleNamespace(readline=partial(next, _games_apart(file), ""))
            games = [dict(tags) for tags in iter(partial(read_headers, lines), None) if tags]
        except UnicodeError:
            raise DataError(
                f"{path.name} is not in {encoding}. Pass its encoding=, such as 'latin-1', or save it as UTF-8."
            ) from None
    if not games:
        raise DataError(f'{path.name} holds no games with tags such as [White "Tal"]. Is it a PGN file?')
    return pd.DataFrame({tag: _typed(values) for tag, values in pd.DataFrame(games, dtype=object).items()})


def _games_apart(lines: Iterable[str]) -> Iterator[str]:
    """Files that were joined may lack the empty line, or even the line end, that parts one game from the next."""
    in_tags = True
    for line in lines:
        before, *tag = _TAG.split(line.replace("\ufeff", "")) if '"' in line else [line]
        if tag and (before or not in_tags):
            yield from (f"{before}\n", "\n")
        yield tag[0] + tag[1] if tag else before
        in_tags = bool(tag)


def _typed(values: pd.Series) -> pd.Series:
    """Tags such as WhiteElo are numbers."""
    values = values.str.strip()
    values = values.mask(values.isin(_UNKNOWN))
    return values.astype(float) if str(values.name).endswith("Elo") and values.dropna().str.isdigit().all() else values
