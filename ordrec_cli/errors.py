"""The errors that a user can put right. The command line prints them without a traceback."""

from collections.abc import Callable
from contextvars import ContextVar

Spelling = Callable[[str, object], str]  # an option's name in Python, and a value or None


class OrdrecError(Exception):
    """A mistake in a file, option or setting. The message names the cause and the remedy."""


class DivergedError(OrdrecError):
    """Training ran away. The message names the setting to lower."""


def _as_argument(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


spelling: ContextVar[Spelling] = ContextVar("spelling", default=_as_argument)


def option(name: str, value: object = None) -> str:
    """An option as the caller would write it: an argument in Python, a flag on the command line.

    Call it when the message is made and not at import, since the command line sets `spelling`.
    """
    return spelling.get()(name, value)


def setting(key: str, value: object) -> str:
    """A model setting with a value, as the caller would give it. Dots in the key nest."""
    for part in reversed(key.split(".")):
        value = {part: value}
    return option("settings", value)
