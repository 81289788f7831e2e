"""Between Arrow, NumPy and Python's values.

`pa.array` and `to_numpy` import pandas wherever it is installed, which takes longer than reading a
small file. So these go by the buffers.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array, offsets_of
from ordrec_cli.system.late import pa

Arrow = Any  # a pyarrow Array or ChunkedArray
TEXT = "large_string"  # Arrow takes a type's name for the type


def from_numpy(values: Array, gaps: Array | None = None) -> Arrow:
    """Numbers, times or a mask. `gaps` marks the cells that are null."""
    kind = pa.from_numpy_dtype(values.dtype)
    if values.dtype == bool:
        values, length = np.packbits(values, bitorder="little"), len(values)
    else:
        values, length = np.ascontiguousarray(values).view(np.uint8), len(values)
    present = from_numpy(~gaps).buffers()[1] if gaps is not None and gaps.any() else None
    return pa.Array.from_buffers(kind, length, [present, pa.py_buffer(values)])


def to_numpy(array: Arrow, gap: float = 0) -> Array:
    """Numbers or a mask, which may be read-only. A null becomes `gap`."""
    array = whole(array)
    if array.type == pa.bool_():
        return to_numpy(array.cast(pa.uint8()), gap).view(bool)
    kind = {"f": "f", "d": "f", "h": "f", "u": "u", "i": "i"}[str(array.type)[0]]
    values = np.frombuffer(
        array.buffers()[1] or b"",
        f"{kind}{array.type.byte_width}",
        len(array),
        array.offset * array.type.byte_width,
    )
    return np.where(to_numpy(array.is_null()), gap, values) if array.null_count else values


def whole(array: Arrow) -> Arrow:
    """In one chunk."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks > 1:
        return array.combine_chunks()
    return array.chunk(0) if array.num_chunks else pa.nulls(0, array.type)


def from_texts(texts: Iterable[str]) -> Arrow:
    cells = [text.encode(errors="backslashreplace") for text in texts]
    offsets = offsets_of(np.fromiter(map(len, cells), np.int64, len(cells)))
    return from_bytes(offsets, b"".join(cells))


def from_bytes(offsets: Array, content: Array | bytes) -> Arrow:
    """Texts in UTF-8, laid end to end."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def as_texts(array: Arrow) -> Arrow:
    """Any column as `cell_text` spells it, with the empty text for a null."""
    kind = array.type
    if pa.types.is_integer(kind) or kind in (pa.null(), pa.string(), pa.string_view(), TEXT):
        array = array.cast(TEXT)
    elif pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        array = from_texts(map(cell_text, array.to_pylist()))
    elif pa.types.is_dictionary(kind):
        array = as_texts(whole(array).dictionary).take(whole(array).indices)
    else:
        coded = whole(array.dictionary_encode())
        # NumPy knows that a float32 of 0.3 is spelled 0.3.
        values = to_numpy(coded.dictionary) if is_numeric(kind) else coded.dictionary.to_pylist()
        array = from_texts(map(cell_text, values)).take(coded.indices)
    return array.fill_null(from_texts([""])[0]) if array.null_count else array


def cell_text(value: Any) -> str:
    """A value as text. Ids turn into floats beside gaps, so 196.0 is 196.

    A float that is too large to tell neighbouring whole numbers apart is spelled as 1.2e+17, by
    which `columns.ids` knows it.
    """
    if isinstance(value, str):
        return value
    if type(value) is int:  # the commonest go before the slower tests
        return str(value)
    if type(value) is float and abs(value) < 2.0**53:
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        exact = abs(float(value)) < 2.0 ** (np.finfo(type(value)).nmant + 1)
        return str(int(value)) if exact else np.format_float_scientific(value, trim="-")
    if isinstance(value, set | frozenset):
        value = sorted(map(cell_text, value))
    if isinstance(value, list | tuple | np.ndarray):
        return json.dumps([*map(cell_text, value)], ensure_ascii=False)
    text = str(value)
    return "" if text in ("None", "nan", "NaT", "<NA>") else text.removesuffix(".0")


def joined(parts: Sequence[Arrow]) -> Arrow:
    """One column from its parts in several files or frames, as text if their types differ."""
    kinds = {part.type for part in parts} - {pa.null()}
    parts = [part.cast(*kinds) if len(kinds) == 1 else as_texts(part) for part in parts]
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array(chunks, parts[0].type)
