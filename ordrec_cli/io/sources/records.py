r"""Cutting lines of text into records and cells, where quotes may be stray or written as \".

Neither Arrow nor the csv module will do: both let two stray quotes swallow the rows between them.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from ordrec_cli.io.sources.text import MAX_LINE

SPACES = " "  # stands for any run of spaces and tabs
_INSIDE = {False: r'[^"]*+(?:""[^"]*+)*+', True: r'[^"\\]*+(?:(?:""|\\.)[^"\\]*+)*+'}


@dataclass(frozen=True)
class Record:
    first_line: int  # from 1
    last_line: int  # later than the first when a quoted field has line breaks
    cells: list[str]
    stray: bool = False  # whether a quote opens here that nothing rightly closes
    ambiguous: bool = False  # whether its lines could each be a row as well


class Dialect:
    """A delimiter, and whether a backslash escapes quotes."""

    def __init__(self, delimiter: str, backslashes: bool = False) -> None:
        self.delimiter, self.backslashes = delimiter, backslashes
        self.quoting = len(delimiter) == 1  # titles in MovieLens's :: files begin with quotes
        inside, stop = _INSIDE[backslashes], re.escape(delimiter)
        pad, plain, end = " *", rf"[^{stop}\n]*", rf"{stop}|\n"
        if delimiter == SPACES:
            pad, plain, end = "", r"[^ \t\n]*", r"[ \t]*\n|[ \t]+"
        # A field is quoted, or plain with any quotes as text, unless its quote is still open.
        self._field = re.compile(
            rf'(?!{pad}"{inside}\Z)(?:{pad}"({inside})"{pad}|({plain}))({end})', re.DOTALL
        )
        self._still_open = re.compile(inside, re.DOTALL).fullmatch
        self._whole = re.compile(
            rf'(?:(?:{pad}"{inside}"{pad}|[^"{stop}\n]*+)(?:{end}))*+', re.DOTALL
        ).fullmatch

    @classmethod
    def of(cls, delimiter: str, lines: Iterable[str]) -> Self:
        r"""With backslashes if more lines need them than forbid them, as "C:\" does."""
        doubled, escaped, votes = cls(delimiter), cls(delimiter, True), 0
        for line in (line.rstrip("\n") + "\n" for line in lines if '\\"' in line):
            if doubled._whole(line):
                votes -= not escaped._whole(line)
            else:
                votes += bool(escaped._whole(line) or re.search(r'\\" ?\w', line))
        return escaped if votes > 0 else doubled

    def records(self, lines: Iterable[str], width: int = 0, number: int = 1) -> Iterator[Record]:
        """Every record that is not an empty line. One of several lines must fit any `width`.

        `number` is that of the first line.
        """
        rest = (line if line.endswith("\n") else line + "\n" for line in lines)
        again: deque[str] = deque()  # the lines that a stray quote had taken

        def next_line() -> str:
            return again.popleft() if again else next(rest, "")

        while line := next_line():
            if '"' not in line or not self.quoting:
                if line != "\n":
                    yield Record(number, number, self._split(line))
                number += 1
                continue
            taken, size, cells = [line], len(line), self._cut(line)
            while cells is None and size <= 4 * MAX_LINE and (more := next_line()):
                taken.append(more)
                size += len(more)
                if not self._still_open(more):
                    cells = self._cut("".join(taken))
            if cells and width and len(taken) > 1 and (len(cells) < width or any(cells[width:])):
                cells = None
            swallows = cells and len(taken) > 1 and self._are_rows(taken, cells)
            # Without a number to go by, a few lines of prose can look like rows.
            if cells and not (swallows and (len(taken) > 3 or any(map(is_number, cells)))):
                yield Record(number, number + len(taken) - 1, cells, ambiguous=bool(swallows))
                number += len(taken)
            else:
                yield Record(number, number, self._split(line), stray=self.delimiter != SPACES)
                again.extendleft(reversed(taken[1:]))
                number += 1

    def _split(self, line: str) -> list[str]:
        if self.delimiter == SPACES:
            return re.split("[ \t]+", line.strip(" \t\n"))
        cells = line[:-1].split(self.delimiter)
        return [*map(_unescaped, cells)] if self.backslashes and self.quoting else cells

    def _cut(self, text: str) -> list[str] | None:
        """A record's cells. None while a quote is open, and no cells if one closes wrongly."""
        cells = []
        position = len(text) - len(text.lstrip(" \t")) if self.delimiter == SPACES else 0
        while field := self._field.match(text, position):
            quoted, plain, end = field.groups()
            if quoted is None and plain.count('"') > 2 and plain[0] == plain[-1] == '"':
                plain = plain[1:-1]  # quoted by a program that escapes nothing
            if self.backslashes:
                cells.append(_unescaped(plain if quoted is None else quoted))
            else:
                cells.append(plain if quoted is None else quoted.replace('""', '"'))
            position = field.end()
            if end.endswith("\n"):
                return cells if position == len(text) else []
        return None

    def _are_rows(self, lines: list[str], cells: list[str]) -> bool:
        """Whether a record's first line and most others have its width, with numbers as in it."""
        numeric = [n for n, cell in enumerate(cells) if is_number(cell)]
        first, *others = (self._split(line) for line in lines if line.strip())
        padded = any(cell.startswith(" ") for cell in cells)

        def fits(row: list[str]) -> bool:
            prose = not (numeric or padded) and any(cell.startswith(" ") for cell in row)
            return len(row) == len(cells) and not prose and all(is_number(row[n]) for n in numeric)

        return fits(first[: len(cells)]) and 2 * sum(map(fits, others)) > len(others)


def _unescaped(text: str) -> str:
    return re.sub(r'\\(["\\])|"(")', r"\1\2", text) if '"' in text or "\\" in text else text


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", cell) is not None


def is_blank(cells: Iterable[str]) -> bool:
    """Whether a row is empty, or only Markdown's fence or the rule below its header."""
    return re.fullmatch(r"\s*+(```\w*|:?---[-: ]{3,}+)?\s*", "".join(cells)) is not None
