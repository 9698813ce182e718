"""Write the version 1 file of each kind, and the numbers that it must give.

    PYTHONPATH=tests python tests/storage/make_version_1.py

The files stand for those that users hold. Once version 1 is released, add to them but never replace them.
"""

import json
from pathlib import Path

from saved_results import KINDS, fitted, new_rows, telling_numbers

FOLDER = Path(__file__).parent / "version_1"
WITH_ROWS = ("single_level", "meta_fit", "paired")

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for kind in KINDS:
        result, data = fitted(kind)
        result.save(FOLDER / f"{kind}.lf", data=kind in WITH_ROWS)
        new = new_rows(data).dropna().head(4).to_dict("list")
        record = {"new": new, "expected": telling_numbers(result, new), "has_rows": kind in WITH_ROWS}
        (FOLDER / f"{kind}.json").write_text(json.dumps(record) + "\n")
