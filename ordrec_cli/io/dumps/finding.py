"""Recognising the paper's raw dumps among the sources, and handing each file to its reader."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ordrec_cli.data.dataset import SIMULATED_MARKER, Origin
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.dumps.netflix import NetflixReader
from ordrec_cli.io.dumps.ymusic import YMusicReader
from ordrec_cli.io.readers.side_tables import with_side_table
from ordrec_cli.io.sources import movie_titles
from ordrec_cli.io.sources.archives import Member, Walker, is_archive, parquet_parts, zipped_names

READERS: dict[str, type[NetflixReader | YMusicReader]] = {
    "netflix": NetflixReader,
    "ymusic": YMusicReader,
}
_MAX_TITLES_BYTES = 1 << 26  # a hundred times the real file
_FILE_NAMES = (
    "Netflix files are named mv_0000001.txt, combined_data_1.txt, probe.txt, qualifying.txt and "
    "judging.txt; Yahoo! Music files trainIdx1.txt, validationIdx1.txt and testIdx1.txt. "
    "For a ratings table, name the unpacked file itself, with no dump beside it."
)


def looks_like_dump(source: Path) -> bool:
    """A zip file or a folder of Parquet parts is a table, unless it holds files of a dump."""
    if source.is_dir():
        if not parquet_parts(source):
            return True
        names = [path.name for path in source.rglob("*")]
    else:
        names = zipped_names(source) if source.suffix.lower() == ".zip" else [source.name]
    return any(is_archive(name) or _format_of(name) for name in names)


def marked_simulated(sources: Sequence[Path]) -> bool:
    """Whether the marker lies beside a source, or beside the target of a link."""
    paths = [path for source in sources for path in (source.absolute(), source.resolve())]
    return any((path.parent / SIMULATED_MARKER).is_file() for path in paths)


def _format_of(name: str) -> str | None:
    return next((key for key, kind in READERS.items() if kind.file_names.fullmatch(name)), None)


class Dump:
    """One pass over the sources, since a compressed archive is slow to list."""

    def __init__(self, sources: Sequence[Path], chosen: str | None, with_titles: bool) -> None:
        self._chosen, self._with_titles = chosen, with_titles
        self._titles: tuple[bytes, str] | None = None  # the content and the location
        self._reader: NetflixReader | YMusicReader | None = None
        self._seen: dict[str, tuple[str, int]] = {}
        self.origin = Origin(simulated=marked_simulated(sources), from_dump=True)
        for source in sources:
            if not source.exists():
                raise OrdrecError(f"{source} does not exist.")
            if not (source.is_dir() or is_archive(source.name) or self._wanted(source.name)):
                raise OrdrecError(f"{source} is no file of {chosen or 'a dump'}. {_FILE_NAMES}")
        for source in sources:
            Walker(self._wanted, self._visit).walk(source)
        if self._reader is None:
            named = ", ".join(map(str, sources))
            raise OrdrecError(f"Found no file of {chosen or 'a dump'} in {named}. {_FILE_NAMES}")

    def rows(self, paper_split: bool, seed: int) -> Interactions:
        """Hands the ratings over, so it can be called only once."""
        reader, self._reader = self._reader, None
        assert reader is not None
        rows = reader.rows(paper_split, seed)
        if not (self._titles and self._with_titles and isinstance(reader, NetflixReader)):
            return rows
        try:
            return with_side_table(rows, movie_titles.read_titles(*self._titles), "item")
        except OrdrecError as error:  # nobody asked for them, so they do not stop the ratings
            return replace(rows, summary=(*rows.summary, f"Left out the titles. {error}"))

    def _wanted(self, name: str) -> bool:
        found = _format_of(name)
        beside = name in (SIMULATED_MARKER, *movie_titles.FILE_NAMES)
        return beside or (found is not None and self._chosen in (None, found))

    def _visit(self, member: Member) -> None:
        if member.name in movie_titles.FILE_NAMES:
            self._titles = member.stream.read(_MAX_TITLES_BYTES), member.location
            return
        found = _format_of(member.name)
        if found is None:
            self.origin = replace(self.origin, simulated=True)
            return
        if self._reader is None:
            self._reader = READERS[found]()
            self.origin = replace(self.origin, name=found)
        if found != self.origin.name:
            raise OrdrecError(
                "The sources hold both Netflix and Yahoo! Music files. "
                f"Choose with {option('format')}."
            )
        if member.name not in self._seen:
            self._seen[member.name] = member.location, member.size
            self._reader.read(member)
            return
        # An archive often lies beside what was unpacked from it.
        location, size = self._seen[member.name]
        if size != member.size:
            raise OrdrecError(
                f"{location} and {member.location} differ in size. Keep only the whole, right one."
            )
