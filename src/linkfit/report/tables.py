"""Tables for a notebook, a paper or a spreadsheet."""

import re

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|inf)")


def spreadsheet_text(text: str) -> str:
    """A CSV cell that no spreadsheet takes for a formula: `=1+1` becomes `'=1+1`, while `-1.5` stays a number."""
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula and not _NUMBER.fullmatch(text) else text
