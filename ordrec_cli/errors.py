"""The errors that a user can put right. The command line prints them without a traceback."""

import logging
import re
from collections.abc import Callable
from contextvars import ContextVar

Spelling = Callable[[str, object], str]  # an option's name in Python, and a value or None
# All but the tab and the line end, with the marks that reverse the direction of writing
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out control characters, since users' text must not send a terminal commands."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def logger(name: str) -> logging.Logger:
    """A module's logger, whose messages are printable whichever handler gets them."""

    def spell_out(record: logging.LogRecord) -> bool:
        record.msg, record.args = printable(record.getMessage()), ()
        return True

    log = logging.getLogger(name)
    log.addFilter(spell_out)
    return log


class OrdrecError(ValueError):
    """A mistake in a file, option or setting. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DivergedError(OrdrecError):
    """Training ran away. The message names the setting to lower."""


def refuse_url(name: str) -> None:
    """Call it before a message quotes a name that is no file, since it may hold a password."""
    if re.search(r"://|:.*@|password\s*=|^(postgres|mysql)[\w+]*[:/;].*:", name, re.I | re.S):
        raise OrdrecError(
            "That is no file, and is not shown as it looks like a URL, which may hold a password. "
            f"To read a database, give its URL with {option('query')}."
        )


class StoreUnavailableError(OrdrecError):
    """The store cannot be reached or written, as when its disk is full. Lists go on."""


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
