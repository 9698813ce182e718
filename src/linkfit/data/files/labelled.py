"""Stata and SPSS files, whose coded values carry labels."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from linkfit.data.files.cells import to_pandas, without
from linkfit.data.files.source import Column, Loaded, ReadOptions, reading
from linkfit.errors import DataError

Labels = Mapping[Any, str]


class Labelled(ABC):
    kind: str
    streams = False

    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        self.path, self.name, self.options, self.size = path, name, options, path.stat().st_size
        with reading(name, self.kind):
            self.names = self._header()

    @abstractmethod
    def _header(self) -> list[str]: ...

    @abstractmethod
    def _read(self, names: list[str]) -> tuple[pd.DataFrame, Mapping[str, Labels]]:
        """The stored codes, and the labels of each column that has some."""

    def load(self, wanted: Sequence[int], strict: bool) -> Loaded:
        names = [self.names[column] for column in wanted]
        with reading(self.name, self.kind):
            frame, labels = self._read(names or self.names[:1])
        columns = [self._column(frame[name], labels.get(name, {})) for name in names]
        return Loaded.of(names, columns, len(frame), partial(self._locate, 0))

    def batches(self, wanted: Sequence[int], rows: int) -> Iterator[Loaded]:
        whole = self.load(wanted, strict=True)
        for start in range(0, len(whole.frame), rows):
            frame = whole.frame.iloc[start : start + rows].reset_index(drop=True)
            yield Loaded(frame, {} if start else whole.marks, partial(self._locate, start))

    def _locate(self, start: int, row: int) -> str:
        return f"row {start + row + 1} of {self.name}"

    def _column(self, codes: pd.Series, labels: Labels) -> Column:
        marks: dict[str, int] = {}
        if pd.api.types.infer_dtype(codes) in ("string", "date"):
            values = pa.chunked_array([pa.array(codes, from_pandas=True)])
            if not pa.types.is_date(values.type):
                values, marks = without(values, ("", *(self.options.na or ())))
            codes = to_pandas(values)
        present = set(codes.dropna().unique()) if labels else set()
        # Labels of missing codes alone, such as "refused", leave a measurement a number.
        if present.isdisjoint(labels):
            return codes, marks
        order = sorted(present | {code for code in labels if pd.notna(code)})
        names = [labels.get(code, str(code).removesuffix(".0")) for code in order]
        uses = Counter(names)
        names = [
            name if uses[name] == 1 else f"{name} ({str(code).removesuffix('.0')})"
            for code, name in zip(order, names, strict=True)
        ]
        return pd.Categorical.from_codes(pd.Index(order).get_indexer(codes), names), marks


class Stata(Labelled):
    kind = "a Stata file"

    def _header(self) -> list[str]:
        with pd.read_stata(self.path, iterator=True) as reader:
            return list(reader.variable_labels())

    def _read(self, names: list[str]) -> tuple[pd.DataFrame, Mapping[str, Labels]]:
        with pd.read_stata(self.path, iterator=True, convert_categoricals=False) as reader:
            reader.variable_labels()
            # A set of labels has a name of its own, which pandas ties to columns in no public way.
            set_of = dict(zip(self.names, reader._lbllist, strict=True))
            frame, sets = reader.read(columns=names), reader.value_labels()
        # From here up are the codes of Stata's missing values, .a to .z.
        first_missing = 2_147_483_621
        return frame, {
            name: {code: label for code, label in sets.get(set_of[name], {}).items() if code < first_missing}
            for name in names
        }


class Spss(Labelled):
    kind = "an SPSS file"

    def _header(self) -> list[str]:
        return list(self._read_sav(metadataonly=True)[1].column_names)

    def _read(self, names: list[str]) -> tuple[pd.DataFrame, Mapping[str, Labels]]:
        frame, about = self._read_sav(usecols=names)
        return frame, about.variable_value_labels

    def _read_sav(self, **settings: Any) -> Any:
        try:
            import pyreadstat
        except ImportError:
            raise DataError(f"Reading {self.name} needs an extra: pip install 'linkfit[spss]'") from None
        encoding = None if self.options.encoding == ReadOptions.encoding else self.options.encoding
        return pyreadstat.read_sav(str(self.path), encoding=encoding, **settings)
