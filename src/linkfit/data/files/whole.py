"""The formats that are read whole: Stata and SPSS, whose coded values carry labels, and JSON records."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from linkfit.data.columns import to_pandas
from linkfit.data.files.reader import Column, Loaded, ReadOptions, Request, reading, without
from linkfit.data.labels import as_label
from linkfit.errors import DataError, warn

_LONGEST_SCALE = 12  # points of a rating scale, which may have labels only at its ends
_STATA_MISSING = 2_147_483_621  # from here up are the codes of .a to .z
ValueLabels = Mapping[Any, str]


class WholeReader(ABC):
    """Reads a file whole, and makes categories of any labelled codes."""

    kind: str
    streams = False

    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        self.path, self.name, self.options, self.size = path, name, options, path.stat().st_size
        with reading(name, self.kind):
            self.names = self._header()

    @abstractmethod
    def _header(self) -> list[str]: ...

    @abstractmethod
    def _read(self, names: list[str]) -> tuple[pd.DataFrame, Mapping[str, ValueLabels]]:
        """The stored codes, and the labels of each column that has some."""

    def blocks(self, request: Request) -> Iterator[Loaded]:
        names = [self.names[column] for column in request.columns]
        with reading(self.name, self.kind):
            frame, labels = self._read(names or self.names[:1])
        columns = [self._column(frame[name], labels.get(name, {}), request) for name in names]
        yield from Loaded.of(names, columns, len(frame), self._locate).split(request.rows)

    def _locate(self, row: int) -> str:
        return f"row {row + 1} of {self.name}"

    def _column(self, codes: pd.Series, labels: ValueLabels, request: Request) -> Column:
        """Categories if the labels name the values, or numbers if they only annotate a few of a measurement's."""
        na = () if request.verbatim else self.options.na or ()
        na += tuple(str(code) for code, label in labels.items() if label in na)
        values, marks = without(pa.chunked_array([pa.array(codes, from_pandas=True)]), ("", *na))
        codes = to_pandas(values).rename(codes.name)
        present = set(codes.dropna().unique()) if labels else set()
        labelled = {as_label(code): label for code, label in labels.items() if code in present}
        is_measurement = codes.dtype.kind in "iuf" and len(present) > max(_LONGEST_SCALE, 2 * len(labelled))
        if not labelled or (is_measurement and codes.name not in request.labels):
            self._check_annotations(str(codes.name), labelled, request.strict)
            return codes, marks
        order = sorted(present | {code for code in labels if pd.notna(code)})
        digits = [str(code).removesuffix(".0") for code in order]
        names = [labels.get(code, text) for code, text in zip(order, digits, strict=True)]
        uses = Counter(names)
        names = [name if uses[name] == 1 else f"{name} ({text})" for name, text in zip(names, digits, strict=True)]
        return pd.Categorical.from_codes(pd.Index(order).get_indexer(codes), names), marks

    def _check_annotations(self, column: str, labels: ValueLabels, strict: bool) -> None:
        """A label such as "89 or older" repeats its number. Any other may stand for a missing value."""
        odd = [code for code, label in labels.items() if str(code) not in re.findall(r"-?\d+", label)]
        if odd and self.options.na is None:
            message = (
                f"{column!r} in {self.name} is a measurement, but its value {odd[0]} is labelled "
                f"{labels[odd[0]]!r}. If that is a missing value, give na=['{odd[0]}']; if it is a number, na=[]."
            )
            if strict:
                raise DataError(message)
            warn(message)


class Stata(WholeReader):
    """A Stata file, read by pandas."""

    kind = "a Stata file"

    def _header(self) -> list[str]:
        with pd.read_stata(self.path, iterator=True) as reader:
            return list(reader.variable_labels())

    def _read(self, names: list[str]) -> tuple[pd.DataFrame, Mapping[str, ValueLabels]]:
        with pd.read_stata(self.path, iterator=True, convert_categoricals=False) as reader:
            reader.variable_labels()
            # A set of labels has a name of its own, which pandas ties to columns in no public way.
            set_of = dict(zip(self.names, reader._lbllist, strict=True))
            frame, sets = reader.read(columns=names), reader.value_labels()
        return frame, {
            name: {code: label for code, label in sets.get(set_of[name], {}).items() if code < _STATA_MISSING}
            for name in names
        }


class Spss(WholeReader):
    """An SPSS file, read by pyreadstat."""

    kind = "an SPSS file"

    def _header(self) -> list[str]:
        return list(self._read_sav(metadataonly=True)[1].column_names)

    def _read(self, names: list[str]) -> tuple[pd.DataFrame, Mapping[str, ValueLabels]]:
        frame, about = self._read_sav(usecols=names)
        return frame, about.variable_value_labels

    def _read_sav(self, **settings: Any) -> Any:
        try:
            import pyreadstat
        except ImportError:
            raise DataError(f"Reading {self.name} needs an extra: pip install 'linkfit[spss]'") from None
        encoding = None if self.options.encoding == ReadOptions.encoding else self.options.encoding
        return pyreadstat.read_sav(str(self.path), encoding=encoding, **settings)


class JsonRecords(WholeReader):
    """A record on each line, or one array of them. A column that nests values, or mixes types, is read as text."""

    kind = "JSON records"

    def _header(self) -> list[str]:
        text = self.path.read_text(self.options.encoding).lstrip("\ufeff \r\n")
        rows = json.loads(text) if text.startswith("[") else map(json.loads, filter(str.strip, text.split("\n")))
        self._frame = pd.DataFrame(list(map(dict, rows)), dtype=object)
        if self._frame.empty:
            raise DataError(f"{self.name} is empty.")
        return list(self._frame)

    def _read(self, names: list[str]) -> tuple[pd.DataFrame, dict[str, ValueLabels]]:
        mixed = (name for name in names if pd.api.types.infer_dtype(self._frame[name]) in ("mixed", "mixed-integer"))
        return self._frame.assign(**{name: self._frame[name].map(str, na_action="ignore") for name in mixed}), {}
