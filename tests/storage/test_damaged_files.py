import io
import json
import os
import pickle
import warnings
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from saved_results import KINDS, assert_same, telling_numbers

import linkfit as lf

FOLDER = Path(__file__).parent / "version_1"
EFFORT = int(os.environ.get("LINKFIT_FUZZ_EFFORT", 1))
SEEDED = settings(max_examples=200 * EFFORT, derandomize=True, deadline=None, database=None)
kinds = st.sampled_from(list(KINDS))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model.lf"


@cache
def new_rows(kind):
    return json.loads((FOLDER / f"{kind}.json").read_text())["new"]


def members(kind):
    with zipfile.ZipFile(FOLDER / f"{kind}.lf") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(path, kind, changes):
    """A well-formed zip, in which these members are replaced or (if None) left out."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members(kind) | changes).items():
            if content is not None:
                archive.writestr(name, content)
    return path


def as_npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def with_manifest(path, kind, change):
    change(manifest := json.loads(members(kind)["manifest.json"]))
    return rewritten(path, kind, {"manifest.json": json.dumps(manifest)})


@pytest.mark.parametrize("content", [b"", b"y,x\n1,2\n", pickle.dumps({"a": 1})])
def test_a_foreign_file_is_called_so(path, content):
    path.write_bytes(content)
    with pytest.raises(lf.ModelFileError, match="not a linkfit model file"):
        lf.load(path)


@pytest.mark.parametrize("manifest", [None, '{"name": "an extension", "version": "1.2"}', "[]"])
def test_a_foreign_zip_is_called_so(path, manifest):
    with pytest.raises(lf.ModelFileError, match="not a linkfit model file"):
        lf.load(rewritten(path, "rebased", {"manifest.json": manifest}))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for place in (tmp_path / "absent.lf", tmp_path):
        with pytest.raises(lf.ModelFileError, match=f"Cannot read .*{place.name}"):
            lf.load(place)


def test_a_newer_file_asks_for_an_upgrade(path):
    with pytest.raises(lf.ModelFileError, match=r"version 3 .* Upgrade linkfit"):
        lf.load(with_manifest(path, "rebased", lambda manifest: manifest.update(version=3, model="new")))


def test_a_pickled_array_is_refused_unread(path, tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(lf.ModelFileError, match=r"parameters holds \|O"):
        lf.load(rewritten(path, "rebased", {"parameters.npy": as_npy(np.array([Touching()] * 5))}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model["coefficients"].reverse(), "coefficients are not those"),
        (lambda model: model["variables"]["kind"].reverse(), "coefficients are not those"),
        (lambda model: model["transforms"]["bs(x, df=4)"].update(degree=5), "wrong number of columns"),
        (lambda model: model["formula"].update(text="count ~ __import__('os')"), "no function"),
    ],
)
def test_a_model_that_disagrees_with_itself_is_refused(path, change, message):
    with pytest.raises(lf.ModelFileError, match=message):
        lf.load(with_manifest(path, "single_level", lambda manifest: change(manifest["model"])))


def test_rows_that_are_not_those_fitted_give_no_diagnostics(path):
    counts = np.load(io.BytesIO(members("single_level")["columns/0.npy"]))
    result = lf.load(rewritten(path, "single_level", {"columns/0.npy": as_npy(counts[::-1])}))
    with pytest.raises(lf.FitError, match="Fit the model again"):
        result.residuals()


@SEEDED
@given(kinds, st.floats(0.001, 0.99999))
def test_a_truncated_file_is_refused(path, kind, share):
    whole = (FOLDER / f"{kind}.lf").read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(lf.ModelFileError, match="cut short"):
        lf.load(path)


@pytest.mark.filterwarnings("ignore::linkfit.SeparationWarning")
@SEEDED
@given(kinds, st.randoms(use_true_random=True), st.binary(max_size=4), st.sampled_from([0, 1, 4]))
def test_changed_bytes_give_an_error_or_the_same_numbers(path, kind, random, inserted, removed):
    content = bytearray((FOLDER / f"{kind}.lf").read_bytes())
    at = random.randrange(random.choice([0, len(content) - 600]), len(content))  # the directory has no checksum
    content[at : at + removed] = inserted
    path.write_bytes(content)
    try:
        result = lf.load(path)
    except lf.ModelFileError:
        return
    found, expected = (telling_numbers(each, new_rows(kind)) for each in (result, lf.load(FOLDER / f"{kind}.lf")))
    assert_same(*({name: np.array(values) for name, values in each.items()} for each in (found, expected)))


def use(path, kind):
    """A file with other numbers is another model, so all that can be asked is that only LinkfitErrors arise."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.LinkfitWarning)
        try:
            result = lf.load(path)
            telling_numbers(result, new_rows(kind))
            str(result.summary())
            result.predict()
        except lf.LinkfitError:
            pass


def places(value):
    """Each container in a manifest, with each of its keys (of a list, the first few)."""
    keys = value if isinstance(value, dict) else range(min(len(value), 2)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


ODD_VALUES = [None, True, False, -1, 0, 1, 3, 10**6, 10**30, 0.5, float("nan"), "", "x", "poisson", [], ["x"], [1], {}]


@SEEDED
@given(kinds, st.randoms(use_true_random=True), st.sampled_from([*ODD_VALUES, "remove", "borrow"]))
def test_an_edited_manifest_gives_only_linkfit_errors(path, kind, random, value):
    def edit(manifest):
        container, key = random.choice(list(places(manifest)))
        other = json.loads(members(random.choice(list(KINDS)))["manifest.json"])
        if value == "remove":
            del container[key]
        elif value == "borrow":
            container[key] = next((theirs[name] for theirs, name in places(other) if name == key), None)
        else:
            container[key] = value

    use(with_manifest(path, kind, edit), kind)


ARRAY_FAULTS = [
    lambda values: values[:-1],
    lambda values: values[..., :-1],
    lambda values: values[::-1],
    lambda values: values.T,
    lambda values: values[None],
    lambda values: values.astype(np.float32),
    lambda values: values.astype(values.dtype.newbyteorder()),
    lambda values: values + 10**9 if values.dtype.kind == "i" else values,
    lambda values: values - 2 if values.dtype.kind == "i" else values,
    lambda values: np.zeros_like(values) if values.dtype.kind != "f" else values,
]


@SEEDED
@given(kinds, st.randoms(use_true_random=True), st.sampled_from([None, *ARRAY_FAULTS]))
def test_an_array_of_the_wrong_shape_or_with_wrong_indices_gives_only_linkfit_errors(path, kind, random, fault):
    name, content = random.choice([member for member in members(kind).items() if member[0].endswith(".npy")])
    use(rewritten(path, kind, {name: fault and as_npy(fault(np.load(io.BytesIO(content))))}), kind)
