"""The file that a command reads."""

from pathlib import Path
from typing import Any

from linkfit.cli.parser import Command
from linkfit.cli.usage import UsageError
from linkfit.data.files import File, ReadOptions
from linkfit.data.pgn import PgnSource
from linkfit.data.sources import FileSource


def open_input(command: Command) -> Any:
    """What to pass as `data`."""
    name = command.verb["data"]
    if command.name == "paired" and Path(name).suffix.lower() == ".pgn":
        if for_tables := [option for option in command.reading if option != "encoding"]:
            raise UsageError(f"--{for_tables[0]} is for tables. A PGN file takes only --encoding.")
        return PgnSource(Path(name), command.reading.get("encoding", "utf-8"))
    return FileSource(File(name, ReadOptions(**command.reading)))
