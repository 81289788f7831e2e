"""Netflix's list of movies: id, year and title, in Latin-1, with no quotes around commas."""

import re
from pathlib import Path

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.sources.frames import Frame

FILE_NAMES = ("movie_titles.txt", "movie_titles.csv")
_ROW = re.compile(rb"(\d+),(?:(\d{4})|NULL|),(.*)")


def is_titles_file(path: Path) -> bool:
    """Another table may have the same name, so the first line counts too."""
    if path.name.lower() not in FILE_NAMES or not path.is_file():
        return False
    with path.open("rb") as file:
        return _ROW.match(file.readline(1_000)) is not None


def read_titles(content: bytes, location: str) -> Frame:
    rows = []
    for number, line in enumerate(content.splitlines(), 1):
        if row := _ROW.fullmatch(line):
            rows.append([cell.decode("latin-1") for cell in row.groups(b"")])
        elif line.strip(b" ,"):
            raise OrdrecError(
                f"{location}, line {number}: {line[:80].decode('latin-1')!r} is not a row such as "
                "1,2003,Dinosaur Planet. Correct it, or download the file again."
            )
    return Frame(location, ["id", "year", "title"], [[row[n] for row in rows] for n in range(3)])
