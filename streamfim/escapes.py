"""Text from the data, made safe to show."""

import unicodedata


def printable(text: str) -> str:
    """Control characters could move a terminal's cursor, so they are spelt out."""
    return "".join(repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") else char for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
