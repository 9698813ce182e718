"""The file that a command reads."""

from pathlib import Path
from typing import Any

from linkfit.cli.parser import Command, UsageError
from linkfit.data.files import File, ReadOptions
from linkfit.data.sources import FileSource


def open_input(command: Command) -> tuple[Any, list[Path]]:
    """What to pass as `data`, and the files that no output may overwrite."""
    name = command.verb["data"]
    if command.name == "paired" and Path(name).suffix.lower() == ".pgn":
        if command.reading:
            raise UsageError(f"--{next(iter(command.reading))} is for tables. A PGN file is read as it is, in UTF-8.")
        return name, [Path(name)]
    source = FileSource(File(name, ReadOptions(**command.reading)))
    return source, source.paths or [Path("/dev/stdin")]
