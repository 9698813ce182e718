"""Catch text columns that were meant as something else, before they become factors."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal, InvalidOperation

from linkfit.data.labels import Label

_NUMBER = re.compile(r"\s*[-+−]?(\d[\d,]*\.?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
# Numbers as spreadsheets dress them: 1 234,5, 12%, $5, (1.25), 1.25-.
_DRESSED = re.compile(r"\s*\(?[-+−]?[$€£¥]?\s?[-+−]?\d+([ \u00a0\u202f.,']\d{3})*([.,]\d+)?\s?[%$€£¥]?[-)]?\s*")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_DAYS = (
    r"\d\d?[-/.]\d\d?[-/.]\d{2,4}",
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    rf"\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}",  # 05-Mar-22, 05Mar2022
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_DATE = re.compile(rf"\s*({'|'.join(_DAYS)})([ T:]\d\d?:\d\d.*)?\s*")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_PLAIN = re.compile(r"[-+]?[0-9]{1,15}")
_AMBIGUOUS = re.compile(r"\s*[-+]?\d{1,3},\d{3}\s*")
_BAND = re.compile(r"\s*([<>≤≥]=?\s*\d+|\d+\s*(\+|[-–]\s*\d+|to \d+|or (more|less|fewer|over)))\s*")
_FEW = 12


def looks_numeric(level: Label) -> bool:
    return bool(_NUMBER.fullmatch(str(level)) or _DRESSED.fullmatch(str(level)))


def is_plain(level: Label) -> bool:
    """Whether a label is a number, or a whole one as text."""
    return not isinstance(level, str) or bool(_PLAIN.fullmatch(level))


def least_numeric(levels: Sequence[Label]) -> int:
    """The position of the level most to blame for a column not being numbers."""
    return min(range(len(levels)), key=lambda at: (looks_numeric(levels[at]), bool(_NUMBER.fullmatch(str(levels[at])))))


def are_dates(levels: Sequence[str]) -> bool:
    return 2 * sum(bool(_DATE.fullmatch(level)) for level in levels[:100]) > len(levels[:100]) > 1


def _is_code(level: str) -> bool:
    """Postcodes and identifiers are long. Two or three digits, as in an age of 07, are more likely a number."""
    return level.isdigit() and len(level) > 3


def misread_number(levels: Sequence[str]) -> str | None:
    """If these levels are mostly numbers, the one that keeps the column from being read as numbers."""
    probe = levels[:: len(levels) // 100 + 1]
    if 4 * sum(map(looks_numeric, probe)) < len(probe):
        return None
    others = [level for level in levels if not looks_numeric(level)]
    numbers = len(levels) - len(others)
    if not others:
        dressed = [level for level in levels if not _NUMBER.fullmatch(level)]
        if 0 < 2 * len(dressed) < numbers:
            return dressed[0]
        odd = (level for level in levels if _AMBIGUOUS.fullmatch(level) or (numbers > _FEW and not _is_code(level)))
        return next(odd, None)
    if numbers <= len(others) or (numbers <= _FEW and all(map(_BAND.fullmatch, others))):  # 0, 1, 2, 3+
        return None
    return others[0]


def lookalikes(levels: Sequence[str]) -> tuple[str, str] | None:
    """Two levels that differ only in case, spacing or Unicode form."""
    roughly = _simplified("\0".join(levels)).replace(" ", "").split("\0")  # all at once, which rules out most columns
    if len(set(roughly)) == len(roughly) == len(levels):
        return None
    first: dict[str, str] = {}
    for level in levels:
        if (other := first.setdefault(_simplified(level), level)) != level:
            return other, level
    return None


def _simplified(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


class Spellings:
    """Finds the label that another stands for: 90 for "090", "Site" for "site ", or a date in another notation."""

    def __init__(self, labels: Iterable[Label]):
        self._labels = {_meaning(str(label)): label for label in labels}

    def twin_of(self, label: Label) -> Label | None:
        twin = self._labels.get(_meaning(text := str(label)))
        # Within one notation, the order of day and month tells two dates apart.
        if _DATE.search(text) and bool(_ISO_DATE.search(text)) == bool(_ISO_DATE.search(str(twin))):
            return None
        return twin


def _meaning(text: str) -> Hashable:
    """A key that two spellings of one number, date or word share."""
    if _DATE.fullmatch(text):
        return tuple(sorted(map(int, re.findall(r"\d+", text))))
    if ":" in text:  # the levels of two crossed factors
        return tuple(map(_meaning, text.split(":")))
    try:
        return Decimal(text) if _NUMBER.fullmatch(text) else _simplified(text)
    except InvalidOperation:
        return text
