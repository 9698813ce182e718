"""The container: a zip of `manifest.json` and NumPy arrays, each checked before room is made for it."""

import math
import zipfile
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path

import numpy as np
import scipy

from linkfit import limits
from linkfit.errors import ModelFileError
from linkfit.numerics.types import AnyMatrix, Array

MANIFEST = "manifest.json"
FLOAT, INTEGER, TRUTH = "<f8", "<i8", "|b1"

Shape = Sequence[int | None]  # None allows any length


def require(holds: object, complaint: str) -> None:
    """A fault in a file is a ValueError, to which `load` adds the file's name."""
    if not holds:
        raise ValueError(complaint)


def check_size(manifest: int, total: int) -> None:
    for part, size, limit in (
        ("manifest", manifest, limits.MANIFEST_BYTES),
        ("contents", total, limits.MODEL_FILE_BYTES),
    ):
        if size > limit:
            raise ModelFileError(
                f"Unpacked, the model file's {part} would take {size:,} bytes, and the limit is {limit:,}. "
                "Save the model without its data or with fewer draws."
            )


class Writer:
    """Collects the named arrays of a model file."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def put(self, name: str, values: AnyMatrix, dtype: str = FLOAT) -> None:
        """An array, or a sparse matrix as the three arrays of its compressed rows."""
        if scipy.sparse.issparse(values):
            rows = scipy.sparse.csr_array(values)
            self.put(f"{name}/values", rows.data)
            self.put(f"{name}/columns", rows.indices, INTEGER)
            self.put(f"{name}/starts", rows.indptr, INTEGER)
        else:
            self.arrays[name] = np.asarray(values, dtype)

    def adopt(self, folder: str, other: "Writer") -> None:
        """Take in another writer's arrays, under a folder."""
        self.arrays |= {f"{folder}/{name}": values for name, values in other.arrays.items()}

    def write(self, path: Path, manifest: bytes) -> None:
        check_size(len(manifest), len(manifest) + sum(values.nbytes + 128 for values in self.arrays.values()))
        # A bare ZipInfo has a fixed date, so the file does not tell when it was made.
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(zipfile.ZipInfo(MANIFEST), manifest, zipfile.ZIP_DEFLATED)
            for name, values in self.arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, values, (1, 0), allow_pickle=False)


class Reader:
    """Reads the named arrays of a model file, and refuses any of the wrong type or shape."""

    def __init__(self, archive: zipfile.ZipFile):
        self.archive, members = archive, archive.infolist()
        self.members: Mapping[str, zipfile.ZipInfo] = {member.filename: member for member in members}
        check_size(self.members[MANIFEST].file_size, sum(member.file_size for member in members))
        # Only these can be unpacked a bounded amount at a time.
        known = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        require(all(member.compress_type in known for member in members), "it uses an unknown compression")

    def manifest(self) -> bytes:
        with self.archive.open(MANIFEST) as member:
            return member.read(self.members[MANIFEST].file_size)

    def within(self, folder: str) -> "Reader":
        """A reader of the arrays under a folder."""
        inner, prefix = copy(self), f"{folder}/"
        inner.members = {name[len(prefix) :]: each for name, each in self.members.items() if name.startswith(prefix)}
        return inner

    def folders(self) -> "dict[str, Reader]":
        """`within` each of the top folders, in one pass over the names."""
        found: dict[str, dict[str, zipfile.ZipInfo]] = {}
        for name, member in self.members.items():
            folder, _, rest = name.partition("/")
            found.setdefault(folder, {})[rest] = member
        readers = {folder: copy(self) for folder in found}
        for folder, reader in readers.items():
            reader.members = found[folder]
        return readers

    def has(self, name: str) -> bool:
        return f"{name}.npy" in self.members

    def array(self, name: str, shape: Shape, dtype: str = FLOAT) -> Array:
        require(self.has(name), f"it has no array {name}")
        entry = self.members[f"{name}.npy"]
        with self.archive.open(entry) as member:
            require(np.lib.format.read_magic(member) == (1, 0), f"{name} is not in version 1.0 of the .npy format")
            found, _, kind = np.lib.format.read_array_header_1_0(member)
            require(kind.str == dtype, f"{name} holds {kind.str} in place of {dtype}")
            require(
                len(found) == len(shape) and all(n in (None, m) for m, n in zip(found, shape, strict=True)),
                f"{name} has the shape {found}, which does not suit the model",
            )
            size = member.tell() + math.prod(found) * kind.itemsize
            require(size == entry.file_size, f"{name} is not as long as its shape says")
            member.seek(0)
            return np.lib.format.read_array(member, allow_pickle=False)

    def finite(self, name: str, shape: Shape) -> Array:
        values = self.array(name, shape)
        require(np.isfinite(values).all(), f"{name} holds a value that is not finite")
        return values

    def mask(self, name: str, length: int) -> Array:
        return self.array(name, [length], TRUTH).view(np.uint8) != 0

    def indices(self, name: str, length: int | None, stop: int, start: int = 0) -> Array:
        values = self.array(name, [length], INTEGER)
        require(((start <= values) & (values < stop)).all(), f"{name} holds an index that is out of range")
        return values

    def sparse(self, name: str, rows: int, columns: int) -> AnyMatrix:
        values = self.array(f"{name}/values", [None])
        places = self.indices(f"{name}/columns", len(values), columns)
        starts = self.indices(f"{name}/starts", rows + 1, len(values) + 1)
        in_order = starts[0] == 0 and starts[-1] == len(values) and (np.diff(starts) >= 0).all()
        require(in_order, f"the rows of {name} are out of order")
        return scipy.sparse.csr_array((values, places, starts), shape=(rows, columns))

    def matrix(self, name: str, rows: int, columns: int) -> AnyMatrix:
        return self.array(name, [rows, columns]) if self.has(name) else self.sparse(name, rows, columns)
