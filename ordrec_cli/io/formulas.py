"""Keeping a spreadsheet from running the text in a CSV file, in a way that can be undone."""

import re
from collections.abc import Sequence

# After +, - or @, a call needs a function's bracket, or the | or ! of a link to another program.
_FORMULA = r"\s*(?:=|[-+@][^(|!]*[(|!])"
_is_formula = re.compile(_FORMULA).match
# Text that looks escaped already gets one more apostrophe, so that no two texts are written alike.
needs_escape = re.compile(f"'*{_FORMULA}").match


def escaped(text: str) -> str:
    return f"'{text}" if needs_escape(text) else text


def unescaped(column: Sequence[str]) -> list[str]:
    """A column's texts as they were before `escaped`. One with a bare formula never was escaped."""
    if "'" not in "".join(column) or any(map(_is_formula, column)):
        return list(column)
    return [text[1:] if needs_escape(text) else text for text in column]
