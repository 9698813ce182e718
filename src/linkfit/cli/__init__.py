"""The `linkfit` command. Nothing heavy is imported until the arguments have been read."""

import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module

from linkfit.cli.commands import COMMANDS
from linkfit.cli.parser import parse
from linkfit.cli.usage import UsageError
from linkfit.errors import LinkfitError
from linkfit.present.printable import printable

# As a shell reports an end by SIGINT and by SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), _unwinding_on_sigterm():
            warnings.showwarning = lambda message, *_: _tell("warning", message)
            _run(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except Exception as error:
        if os.environ.get("LINKFIT_TRACEBACK"):
            raise
        _tell("error", _explained(error))
        return 2 if isinstance(error, UsageError) else 1
    return 0


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default that signal ends Python on the spot, which would leave a half-written file behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _keeping_new_objects() -> Iterator[None]:
    """Modules live as long as the process, so searching them for garbage, as they load and at exit, only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run(arguments: Sequence[str] | None) -> None:
    """Without `arguments` the command is the whole process, and they are the process's own."""
    command = parse(sys.argv[1:] if arguments is None else arguments)
    with _keeping_new_objects() if arguments is None else nullcontext():
        run = import_module(f"linkfit.cli.{COMMANDS[command.name].module}").run
    run(command)
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
        raise


def _discard_output() -> None:
    """Python flushes once more as it exits, and would complain of what could not be written."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explained(error: Exception) -> str:
    if isinstance(error, LinkfitError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows or terms, or fit a large file with --stream."
    cause = str(error).partition("\n")[0]
    return f"This is a fault in linkfit ({type(error).__name__}: {cause}). LINKFIT_TRACEBACK=1 shows where."


def _tell(kind: str, message: object) -> None:
    print(f"linkfit: {kind}: {printable(str(message))}", file=sys.stderr)
