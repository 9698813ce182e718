"""From what was typed to a command whose flags go together."""

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple

from linkfit.cli.commands import COMMANDS
from linkfit.cli.usage import FlagParser, Options, UsageError
from linkfit.errors import suggestion

_NOT_BY_LEVEL = {"plot", "penalty", "stream", "device", "quadrature", "strata", "sampling_weights"}


class Command(NamedTuple):
    """What was typed, sorted by where it goes."""

    name: str
    verb: Options
    family: Options
    reading: Options
    output: Options
    penalty: Options


def parse(arguments: Sequence[str]) -> Command:
    parser, commands = _parsers()
    if arguments and arguments[0] not in commands and not arguments[0].startswith("-"):
        raise UsageError(f"There is no command {arguments[0]!r}. {suggestion(arguments[0], commands)}")
    parsed, unknown = parser.parse_known_args(arguments or ["--help"])
    given = vars(parsed)
    command = Command(given.pop("command"), {}, {}, {}, {}, {})
    if unknown:
        commands[command.name].refuse(unknown[0])
    for key, value in given.items():
        destination, _, option = key.partition(".")
        getattr(command, destination)[option] = value
    _check_combinations(command)
    return command


def _check_combinations(command: Command) -> None:
    verb, output = command.verb, command.output
    if command.name == "predict" and "level" in verb and "interval" not in verb:
        raise UsageError("--level is that of an interval. Add --interval confidence or --interval prediction.")
    if "prior" in verb and "priors" in verb:
        raise UsageError("Give either --priors flat or --prior. For one flat prior, write --prior 'coef=Flat()'.")
    if "name" not in command.penalty and (stray := [*command.penalty, *output.keys() & {"path"}]):
        raise UsageError(f"--{stray[0].replace('_', '-')} is for a penalized fit. Add --penalty lasso, or another.")
    if command.name == "fit" and "by" in verb:
        given = [*verb, *output, "penalty"] if command.penalty else [*verb, *output]
        if stray := [flag for flag in given if flag in _NOT_BY_LEVEL]:
            raise UsageError(f"--{stray[0].replace('_', '-')} is for one fit, so it cannot go with --by. Use --subset.")
    if "save_data" in output and "save" not in output:
        raise UsageError("--save-data puts the rows in the model's file, so it needs --save FILE.")
    if "labels" in output and "report" not in output:
        raise UsageError("--labels names rows and groups in the report, so it needs --report FILE.")
    if "csv" in output and (stray := [flag for flag in ("report", "plot") if flag in output]):
        raise UsageError(f"--csv prints the data and fits nothing, so there is nothing to --{stray[0]}.")


class _Version(argparse.Action):
    """`--version`, which looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"linkfit {version('linkfit')}")
        parser.exit()


def _parsers() -> tuple[FlagParser, dict[str, FlagParser]]:
    parser = FlagParser(
        prog="linkfit",
        description="Regression on counts, proportions and categories.",
        epilog="To see it at work, run: linkfit example",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    choices = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    commands = {}
    for name, syntax in COMMANDS.items():
        commands[name] = choices.add_parser(name, help=syntax.description, description=syntax.description)
        commands[name].describe(syntax)
    return parser, commands
