"""Flags that take a list: as several words, as one with commas, or by being repeated."""

import argparse
import re
from typing import Any

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(\[]*[)\]])")
_EQUALS_OUTSIDE_BRACKETS = re.compile(r"=(?![^(\[]*[)\]])")


class Words(argparse.Action):
    """Names or labels. Several words are each kept whole, so that a label may hold a comma."""

    count = "+"

    def __init__(self, option_strings: list[str], dest: str, **settings: Any):
        super().__init__(option_strings, dest, nargs=self.count, **settings)
        self.words: list[str] = []

    def __call__(self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, words: Any, *_: Any) -> None:
        self.words += words
        setattr(namespace, self.dest, self.value())

    def value(self) -> Any:
        return split_list(self.words) if len(self.words) == 1 else _trimmed(self.words)


class Marks(Words):
    """Marks of a missing value, of which there may be none."""

    count = "*"

    def value(self) -> Any:
        return split_list(self.words)


class TermList(Marks):
    """A formula's terms. With none, all of them."""

    def value(self) -> Any:
        return super().value() or True


class NamedNumbers(Words):
    """Words of the form NAME=NUMBER."""

    def value(self) -> Any:
        return dict(self.pair(word) for word in super().value())

    def pair(self, word: str) -> tuple[str, float]:
        name, _, number = word.rpartition("=")  # a player's name may hold an equals sign
        try:
            if name.strip():
                return name.strip(), float(number)
        except ValueError:
            pass
        raise argparse.ArgumentError(self, f"{word!r} is not of the form {self.metavar}")


class NamedNumber(NamedNumbers):
    """One NAME=NUMBER, or the two as two words. The name may hold a comma."""

    def value(self) -> Any:
        return self.pair("=".join(self.words))


def split_assignment(word: str) -> tuple[str, str | None]:
    """A name and the text after its equals sign, if there is one outside brackets."""
    name, *text = _EQUALS_OUTSIDE_BRACKETS.split(word, maxsplit=1)
    return name.strip(), text[0].strip() if text else None


def split_list(words: list[str]) -> tuple[str, ...]:
    """At each comma outside brackets."""
    return _trimmed([piece for word in words for piece in _COMMA_OUTSIDE_BRACKETS.split(word)])


def _trimmed(words: list[str]) -> tuple[str, ...]:
    return tuple(filter(None, (word.strip(", ") for word in words)))
