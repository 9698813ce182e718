"""Write a file so that it is either whole or untouched, and never over an input or a file of another kind."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from linkfit.errors import LinkfitError

PathLike = str | os.PathLike[str]
# How each kind of file starts. One that is empty holds nothing to lose.
_STARTS = {
    "model file": rb"PK.{28}manifest\.json|\Z",
    "HTML page": rb"\s*<(!doctype )?html|\Z",
    "figure": rb".PNG|%PDF|.*<(!doctype )?svg|\Z",
}


def check_output(path: PathLike, inputs: Iterable[PathLike] = (), kind: str | None = None) -> Path:
    """The file that writing to `path` would replace, or an error that says why it may not be.

    A link is followed, so that the file it points to is replaced and the link stays.
    """
    name = os.fspath(path)
    target = Path(os.path.realpath(Path(name).expanduser()))
    try:
        if target.is_dir() or name.endswith(("/", os.sep)):
            raise LinkfitError(f"Cannot write {name!r}: it is a folder. Name a file inside it.")
        if not target.parent.is_dir():
            raise LinkfitError(
                f"Cannot write {name!r}: the folder {str(target.parent)!r} does not exist. Create it first."
            )
        if not target.exists():
            return target
        if not target.is_file():
            raise LinkfitError(f"Cannot write {name!r}: it is not a plain file. Name another.")
        for source in (Path(each).expanduser() for each in inputs):
            if source.exists() and target.samefile(source):
                raise LinkfitError(
                    f"Cannot write {name!r}: that would overwrite the input {str(source)!r}. Choose another name."
                )
        if kind:
            with target.open("rb") as file:
                if not re.match(_STARTS[kind], file.read(200), re.IGNORECASE | re.DOTALL):
                    raise LinkfitError(f"Cannot write {name!r}: it exists and is no {kind}. Choose another name.")
    except OSError as error:
        raise _refusal(name, error) from error
    if not os.access(target, os.W_OK):
        raise LinkfitError(f"Cannot write {name!r}: it is read-only. Choose another name.")
    return target


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = (), kind: str | None = None) -> Iterator[Path]:
    """Yield an empty temporary file that takes the place of `path` if the block succeeds.

    It lies beside the target and has the same extension, and the old file's permissions.
    """
    target = check_output(path, inputs, kind)
    temporary = target.with_name(f".linkfit-{secrets.token_hex(8)}{target.suffix}")
    try:
        temporary.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("r+b") as written:
                os.fsync(written.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise _refusal(os.fspath(path), error) from error


def _refusal(name: str, error: OSError) -> LinkfitError:
    return LinkfitError(f"Cannot write {name!r}: {error.strerror or error}.")
