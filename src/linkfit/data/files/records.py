"""JSON: a record on each line, or one array of them."""

import json

import pandas as pd

from linkfit.data.files.labelled import Labelled, Labels


class JsonRecords(Labelled):
    """Reads JSON records. A column that nests values, or mixes their types, is read as text."""

    kind = "JSON records"

    def _header(self) -> list[str]:
        text = self.path.read_text(self.options.encoding).lstrip("\ufeff \r\n")
        rows = json.loads(text) if text.startswith("[") else map(json.loads, filter(str.strip, text.split("\n")))
        self._frame = pd.DataFrame(list(map(dict, rows)), dtype=object)
        return list(self._frame)

    def _read(self, names: list[str]) -> tuple[pd.DataFrame, dict[str, Labels]]:
        mixed = (name for name in names if pd.api.types.infer_dtype(self._frame[name]) in ("mixed", "mixed-integer"))
        return self._frame.assign(**{name: self._frame[name].map(str, na_action="ignore") for name in mixed}), {}
