"""A parser whose complaints are sentences."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from linkfit.cli.lists import Words
from linkfit.errors import OptionError, suggestion

Options = dict[str, Any]


class UsageError(OptionError):
    """The arguments do not make a command."""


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

    def flags(self, title: str, destination: str) -> Callable[..., None]:
        """A function that adds a flag under this heading, bound for this field of `Command`."""
        group = self.add_argument_group(title)

        def add(flag: str, metavar: str | None, text: str, option: str = "", **settings: Any) -> None:
            option = option or flag[2:].replace("-", "_")
            defaults: Options = {"metavar": metavar} if metavar else {"action": "store_true"}
            group.add_argument(flag, dest=f"{destination}.{option}", help=text, **(defaults | settings))
            self.known_flags.append(flag)

        return add
