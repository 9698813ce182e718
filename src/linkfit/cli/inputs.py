"""The file that a command reads."""

from pathlib import Path
from typing import Any

from linkfit.cli.parser import Command
from linkfit.cli.usage import UsageError
from linkfit.data.files import File, ReadOptions
from linkfit.data.sources import FileSource


def is_pgn(command: Command) -> bool:
    return command.name == "paired" and Path(command.verb["data"]).suffix.lower() == ".pgn"


def open_input(command: Command) -> Any:
    """What to pass as `data`."""
    name = command.verb["data"]
    if is_pgn(command):
        if for_tables := [option for option in command.reading if option != "encoding"]:
            raise UsageError(f"--{for_tables[0]} is for tables. A PGN file takes only --encoding.")
        return name
    return FileSource(File(name, ReadOptions(**command.reading)))
