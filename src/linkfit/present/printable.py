"""Users' text, made safe to show. This imports nothing heavy, so that a usage error is told at once."""

import unicodedata


def printable(text: str) -> str:
    """Spell out control characters, so that a name from the data cannot move the cursor or recolour a terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c for c in text)
