"""The file that a command reads."""

from pathlib import Path
from typing import Any

from linkfit.cli.parser import Command
from linkfit.data.files import File, ReadOptions
from linkfit.data.sources import FileSource


def open_input(command: Command) -> tuple[Any, list[Path]]:
    """What to pass as `data`, and the files that no output may overwrite."""
    name = command.verb["data"]
    source = FileSource(File(name, ReadOptions(**command.reading)))
    return source, source.paths or [Path("/dev/stdin")]
