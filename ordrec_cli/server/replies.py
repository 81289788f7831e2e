"""Columns, warnings and errors as JSON."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import repeat
from typing import Any, TextIO

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError

from ordrec_cli.errors import StoreUnavailableError
from ordrec_cli.serving.columns import Columns

Rows = list[dict[str, Any]]

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class WarningsToCaller(logging.StreamHandler[TextIO]):
    """Warnings about a request name users and would flood the log, so its reply gets them."""

    def emit(self, record: logging.LogRecord) -> None:
        if (warnings := _warnings.get()) is None:
            super().emit(record)
        else:
            warnings.append(record.getMessage())


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    warnings: list[str] = []
    token = _warnings.set(warnings)
    try:
        yield warnings
    finally:
        _warnings.reset(token)


def reply(content: Mapping[str, Any], status: int = 200) -> Response:
    """FastAPI's own encoder would take longer than the list. NaN and infinity become null."""
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, media_type="application/json")


def rows(columns: Columns) -> Rows:
    cells = zip(*[column.tolist() for column in columns.values()], strict=True)
    return [*map(dict, map(zip, repeat(tuple(columns)), cells))]


async def refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        cause = " ".join(map(_sentence, error.errors()[:4]))
    else:
        cause = str(error)
    status = 503 if isinstance(error, StoreUnavailableError) else 422
    return reply({"detail": cause.encode(errors="backslashreplace").decode()}, status)


def _sentence(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "json_invalid":
        return f"The body is not JSON: {fault['ctx']['error']} at character {fault['loc'][1]}."
    # pydantic also names each type of a union that it tried.
    steps = [str(step)[:60] for step in fault["loc"][1:] or fault["loc"]]
    place = ".".join(
        step for step in steps if not re.search(r"\[|^constrained-|^(bool|float)$", step)
    )
    return f"`{place}`: {fault['msg']}."
