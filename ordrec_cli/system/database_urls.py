"""Database URLs. None is ever shown, since a slip can put the password in any part of one."""

import re
from typing import TYPE_CHECKING
from urllib.parse import unquote

if TYPE_CHECKING:
    from sqlalchemy import URL


def parse_url(text: str) -> "URL | None":
    """None unless its parts are clear. PostgreSQL's gets the driver that `serve` installs."""
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        return None
    kind = url.get_backend_name()
    if kind == "sqlite":
        is_clear = not (url.host or url.username or re.search(r"\w\w:.*@", url.database or ""))
    else:  # after a stray @, the rest of a password would be sent out as the name of a host
        stray = url.password is not None and text.count("@") > 1
        is_clear = not stray and "@" not in f"{url.host}{url.database}"
    if kind in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    return url if is_clear else None


def reason(error: Exception, url: "URL", connected: bool = False) -> str:
    """The first line of the driver's message, without what may be a password.

    That is any part of the URL, until a connection shows that the names are names. A driver may
    quote a value whole, escaped or in pieces, so each of its words goes too.
    """
    parts: list[object] = [url.password, *url.query.values()]
    if not connected and url.get_backend_name() != "sqlite":
        parts += [url.username, url.host, url.port, url.database, *url.query]
    whole = {spell(str(one)) for one in parts if one for spell in (str, unquote)}
    hidden = whole | {word for one in whole for word in re.findall(r"\w+", one)}
    message = str(getattr(error, "orig", None) or error).partition("\n")[0]
    for text in sorted(hidden, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", "***", message)
    return message.rstrip(".! ")
