"""A Parquet file, or a folder of parts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.sources.arrow import Arrow, from_texts, joined
from ordrec_cli.io.sources.source import Rows, Source


def open_parquet(name: str, parts: Sequence[Path], root: Path) -> Source:
    """Folders named KEY=VALUE below `root` are partitions, and give a column each."""
    if not parts:
        raise OrdrecError(
            f"{name} is a folder, but not one of plain Parquet parts. Name the table's own file."
        )
    with _reading(name):
        stored = {part: parquet.read_metadata(part).schema.to_arrow_schema() for part in parts}
    partitions = {part: _partitions(part.relative_to(root)) for part in parts}
    keys = (key for part in parts for key in (*stored[part].names, *partitions[part]))
    names = list(dict.fromkeys(keys))

    def column(part: Path, key: str) -> Arrow:
        texts = [one.name for one in stored[part] if one.type in (pa.string(), pa.large_string())]
        with _reading(name), parquet.ParquetFile(part, read_dictionary=texts) as file:
            if key in stored[part].names:
                return file.read([key], use_threads=False)[0]
            value, count = partitions[part].get(key), file.metadata.num_rows
        return pa.repeat(from_texts([value])[0], count) if value else pa.nulls(count)

    def read(positions: Sequence[int]) -> Rows:
        return Rows({n: joined([column(part, names[n]) for part in parts]) for n in positions})

    return Source(name, names, len(names), read)


def _partitions(part: Path) -> dict[str, str]:
    text = part.as_posix().replace("__HIVE_DEFAULT_PARTITION__", "")
    return {unquote(key): unquote(one) for key, one in re.findall(r"([^/=]+)=([^/]*)/", text)}


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise OrdrecError(f"{name} is cut off or damaged ({cause}).") from error
