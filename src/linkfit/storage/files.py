"""Save a result as one file that holds no code, and load it again."""

import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import pydantic

from linkfit.data.writing import PathLike, check_output, replacing
from linkfit.errors import LinkfitError, ModelFileError, OptionError
from linkfit.numerics.threads import using_threads
from linkfit.storage.archive import MANIFEST, Reader, Writer
from linkfit.storage.bundles import Bundle, restore_bundle
from linkfit.storage.results import Kinds, restore_result
from linkfit.storage.schema import FORMAT, VERSION, BundleManifest, Header, Manifest

# What zipfile, NumPy's header parser and our own checks raise for bytes that are not what they should be.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError),
    *(tokenize.TokenError, SyntaxError, TypeError, LookupError, ValueError, LinkfitError),
)


def save(store: Callable[[Writer, bool], pydantic.BaseModel], path: PathLike, data: bool, threads: int | None) -> Path:
    """`store` puts the arrays in the file, with the rows if `data` is True, and gives the manifest."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"save takes the path of the file to write, not {path!r}.")
    if not isinstance(data, bool):
        raise OptionError(f"data= is True, to keep the fitted rows in the file, or False; not {type(data).__name__}.")
    check_output(path, kind="model file")
    arrays = Writer()
    with using_threads(threads):
        manifest = store(arrays, data)
    with replacing(path, kind="model file") as temporary:
        arrays.write(temporary, manifest.model_dump_json(exclude_none=True).encode())
    return Path(path)


def load(path: PathLike, kinds: Kinds, assemble: Callable[[Bundle], Any]) -> Any:
    """`assemble` makes one result of a bundle's fits."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"lf.load takes the path of a model file, not {type(path).__name__}.")
    name = os.fspath(path)
    try:
        with Path(path).expanduser().open("rb") as file:
            result = _read(file, name, kinds, assemble)
    except OSError as error:
        raise ModelFileError(f"Cannot read {name!r}: {error.strerror}.") from error
    result.inputs = [Path(path).expanduser().absolute()]
    return result


def _read(file: BinaryIO, name: str, kinds: Kinds, assemble: Callable[[Bundle], Any]) -> Any:
    """The result in an open file. Any fault in it becomes a ModelFileError that names the file."""
    foreign = ModelFileError(f"{name!r} is not a linkfit model file. Such a file comes from save() or --save.")
    if file.read(2) != b"PK":
        raise foreign
    try:
        with zipfile.ZipFile(file) as archive:
            if MANIFEST not in archive.namelist():
                raise foreign
            arrays = Reader(archive)
            if FORMAT.encode() not in (text := arrays.manifest()):
                raise foreign
            header = Header.model_validate_json(text)
            if header.version > VERSION:
                raise ModelFileError(
                    f"{name!r} is in version {header.version} of the model format, from linkfit "
                    f"{header.linkfit[:20]!r}, and this release reads up to version {VERSION}. Upgrade linkfit."
                )
            if header.kind == "bundle":
                return assemble(restore_bundle(BundleManifest.model_validate_json(text, strict=True), arrays, kinds))
            return restore_result(Manifest.model_validate_json(text, strict=True), arrays, kinds)
    except ModelFileError:
        raise
    except _DAMAGE as error:
        raise ModelFileError(
            f"{name!r} is damaged or cut short ({_cause(error)}). Copy it again, or save the model again."
        ) from error


def _cause(error: Exception) -> str:
    """One printable line, since the text may come from the file."""
    text = str(error)
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        text = f"{'.'.join(map(str, (MANIFEST, *first['loc'])))}: {first['msg']}"
    elif isinstance(error, zipfile.BadZipFile) and "not a zip" in text:
        text = "its end is missing"
    return "".join(letter if letter.isprintable() else " " for letter in text[:200]).rstrip(".")
