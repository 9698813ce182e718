"""linkfit gives the answers of R, Stan and NumPyro. README.md describes the cases."""

import json
import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import linkfit as lf

HERE = Path(__file__).parent
CASES = [
    pytest.param(case, id=f"{path.stem}:{case['id']}")
    for path in sorted(HERE.glob("cases/*.json"))
    for case in json.loads(path.read_text("utf-8"))
]


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_the_reference(case):
    names = {"lf": lf, "np": np, "pd": pd, "data": data_of(case)}
    with expected_outcome(case) as caught:
        exec(case["run"], names)
        for item in case.get("expect", ()):
            found = eval(item["get"], names)
            assert_agrees(found, item["value"], item.get("rtol", 1e-6), item.get("atol", 1e-8), item["get"])
    for word in case.get("mentions", ()):
        assert word.lower() in str(caught.value).lower()


def data_of(case):
    data = case.get("data", {})
    if isinstance(data, str):
        data = pd.read_csv(HERE / "data" / data, keep_default_na=False, na_values=["", "NA"])
    return pd.DataFrame(data).astype({name: pd.CategoricalDtype(each) for name, each in case.get("levels", {}).items()})


def expected_outcome(case):
    if "raises" in case:
        return pytest.raises(getattr(lf, case["raises"]))
    return pytest.warns(getattr(lf, case["warns"])) if "warns" in case else nullcontext()


def assert_agrees(found, expected, rtol, atol, place):
    match expected:
        case dict():
            by_name = {plain(name): value for name, value in found.items()}
            for name, value in expected.items():
                own = atol[name] if isinstance(atol, dict) else atol
                assert_agrees(by_name[plain(name)], value, rtol, own, f"{place}[{name}]")
        case list():
            items = found.to_numpy() if isinstance(found, pd.DataFrame) else found
            for i, (item, value) in enumerate(zip(items, expected, strict=True)):
                assert_agrees(item, value, rtol, atol, f"{place}[{i}]")
        case bool():
            assert np.asarray(found).item() is expected, place
        case int() | float() | "nan" | "inf" | "-inf":
            np.testing.assert_allclose(float(found), float(expected), rtol, atol, err_msg=place)
        case _:
            assert plain(found) == plain(expected), place


def plain(name):
    """A name as a tuple of sets of variables, less the punctuation in which programs differ."""
    text = "/".join(str(half) for half in name if half != "") if isinstance(name, tuple) else str(name)
    bare = re.sub(r"\b(C|factor)\(|\[T\.|[][()`\s]", "", text).split("/")
    return tuple(frozenset(half.split(":")) for half in bare)
