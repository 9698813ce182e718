"""The parts of a command's syntax, and a parser whose complaints are sentences."""

import argparse
from typing import Any, NamedTuple, NoReturn

from linkfit.cli.lists import Words
from linkfit.errors import OptionError, suggestion

Options = dict[str, Any]


class UsageError(OptionError):
    """The arguments do not make a command."""


class Positional(NamedTuple):
    """A word that is no flag, such as a file's name."""

    option: str
    metavar: str
    text: str
    nargs: str | None = None

    @property
    def usage(self) -> str:
        return {None: "{}", "?": "[{}]", "*": "[{}...]", "+": "{}..."}[self.nargs].format(self.metavar)


class Flag:
    """A flag, which without a `metavar` is a switch. By default it sets the `option` of its own name."""

    def __init__(self, name: str, metavar: str | None, text: str, option: str = "", **settings: Any):
        self.name, self.option = name, option or name[2:].replace("-", "_")
        self.settings: Options = ({"metavar": metavar} if metavar else {"action": "store_true"}) | {
            "help": text,
            **settings,
        }


class FlagGroup:
    """Some flags under one heading of the help. Their values go to the field `destination` of `Command`."""

    def __init__(self, title: str, destination: str, *flags: Flag):
        self.title, self.destination, self.flags = title, destination, flags


class Syntax(NamedTuple):
    """What a command takes, and the module of this package that runs it."""

    description: str
    module: str
    positionals: list[Positional]
    groups: list[FlagGroup]


class FlagParser(argparse.ArgumentParser):
    """An argument parser whose complaints are one sentence, and whose flags know where their values go."""

    def __init__(self, **settings: Any):
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **settings)
        self.known_flags: list[str] = []

    def error(self, message: str) -> NoReturn:
        """Put argparse's complaint in a sentence, with no page of usage."""
        if "required" in message and any(isinstance(action, Words) and action.words for action in self._actions):
            message += ". A flag that takes a list takes every word after it, so put the flags last"
        raise UsageError(f"{message[0].upper()}{message[1:]}. Usage: {self.format_usage().partition(' ')[2].strip()}")

    def refuse(self, word: str) -> NoReturn:
        if word.startswith("--"):
            flag = word.partition("=")[0]
            raise UsageError(f"{self.prog} has no flag {flag}. {suggestion(flag, self.known_flags)}")
        raise UsageError(f"{word!r} is one argument too many. Put quotes around a formula, or a name with spaces.")

    def describe(self, syntax: Syntax) -> None:
        """Add a command's arguments. Each value is named after the field of `Command` that it is bound for."""
        if syntax.positionals:
            self.usage = f"%(prog)s {' '.join(word.usage for word in syntax.positionals)} [flags]"
        for option, metavar, text, nargs in syntax.positionals:
            self.add_argument(f"verb.{option}", metavar=metavar, nargs=nargs, help=text)
        for group in syntax.groups:
            section = self.add_argument_group(group.title)
            for flag in group.flags:
                section.add_argument(flag.name, dest=f"{group.destination}.{flag.option}", **flag.settings)
                self.known_flags.append(flag.name)
