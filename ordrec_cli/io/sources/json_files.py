"""JSON Lines, and a JSON array of objects."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.sources.arrow import TEXT, cell_text, from_texts
from ordrec_cli.io.sources.blocks import TextBlock, gathered
from ordrec_cli.io.sources.frames import Frame, open_frame
from ordrec_cli.io.sources.records import is_blank
from ordrec_cli.io.sources.source import Source
from ordrec_cli.io.sources.text import TextFile

_TYPES = {str: TEXT, int: pa.int64(), float: pa.float64()}


def open_json_array(file: TextFile) -> Frame:
    try:
        rows = json.loads(file.read_rest())
    except (ValueError, RecursionError) as error:
        raise OrdrecError(f"{file.name} is not whole JSON ({error}). Correct it.") from error
    return open_frame(rows or {}, file.name)


def open_json_lines(file: TextFile) -> Source:
    """The keys, and the types to try first, are those of the opening lines."""
    types: dict[str, set[type]] = {}
    for row in filter(None, map(_object, file.opening)):
        for key, value in row.items():
            types.setdefault(key, set()).update([] if value is None else [type(value)])
    if not types:
        raise OrdrecError(
            f"{file.name}, line 1 is not a whole JSON object. Write one object a line."
        )
    names = list(types)

    def blocks(keys: Sequence[str]) -> Iterator[TextBlock]:
        for text, lines in file.blocks():
            typed = _typed_block(text, lines, {key: types[key] for key in keys})
            yield typed or _any_block(text, lines, keys)

    return Source(
        file.name, names, len(names), lambda at: gathered(blocks([names[n] for n in at]), at)
    )


def _object(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line), dict):
            return row
    return None


def _typed_block(text: str, lines: range, types: Mapping[str, set[type]]) -> TextBlock | None:
    """None unless each line is one object, and each key has one plain type."""
    if not all(len(found) == 1 and found <= _TYPES.keys() for found in types.values()):
        return None
    schema = pa.schema({key: _TYPES[kind] for key, (kind,) in types.items()})
    try:
        table = pyarrow.json.read_json(
            pa.py_buffer(content := text.encode()),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowInvalid:
        return None
    return TextBlock(table.columns, lines) if len(table) == len(lines) else None


def _any_block(text: str, numbers: range, keys: Sequence[str]) -> TextBlock:
    lines = {
        n: line for n, line in zip(numbers, text.split("\n"), strict=False) if not is_blank([line])
    }
    rows = [*map(_object, lines.values())]
    defects = {
        n: f"'{line}' is not whole JSON" for n, line in enumerate(lines.values()) if rows[n] is None
    }
    columns = [from_texts(cell_text((row or {}).get(key)) for row in rows) for key in keys]
    return TextBlock(columns, np.array([*lines], np.int64), defects)
