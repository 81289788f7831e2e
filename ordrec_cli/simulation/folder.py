"""The output folder: never someone else's, and never unmarked or half replaced."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ordrec_cli.data.dataset import SIMULATED_MARKER as MARKER
from ordrec_cli.errors import OrdrecError
from ordrec_cli.simulation.layouts import NETFLIX_FILES, YMUSIC_FILES
from ordrec_cli.system.access import copy_access
from ordrec_cli.system.files import check_folder, write_text
from ordrec_cli.system.leftovers import afterwards, remove, scratch_folder
from ordrec_cli.system.locks import lock_file, locked

STAGE = ".simulation.partial"
DUMP_FILES = (*NETFLIX_FILES, *YMUSIC_FILES)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a hidden place to write in. An earlier simulation stays whole until `publish`."""
    stage, marker = folder / STAGE, folder / MARKER

    def unmark() -> None:
        if not any((folder / name).exists() for name in DUMP_FILES):
            marker.unlink()

    try:
        if folder.exists() and not folder.is_dir():
            raise OrdrecError(f"{folder} is not a folder. Choose a new or empty folder.")
        check_folder(folder)
        with locked(marker), ExitStack() as stack:
            _refuse_foreign(folder)
            if not marker.exists():
                stack.enter_context(afterwards(unmark))
                _mark(folder, {"complete": False})
            remove(stage)  # from a run that was killed
            yield stack.enter_context(scratch_folder(stage))
    except OSError as error:
        raise OrdrecError(f"Cannot write in {folder}: {error.strerror}.") from error


def publish(folder: Path, description: dict[str, Any]) -> dict[str, Any]:
    """Replace the folder's files with the staged ones, and return what the marker says."""
    _refuse_foreign(folder)  # again, since minutes may have passed
    _mark(folder, {"complete": False})
    for staged in (folder / STAGE).rglob("*"):
        if (old := folder / staged.relative_to(folder / STAGE)).exists():
            copy_access(old, staged)
    # Training data leaves first and arrives last: without it, no reader takes this for a dump.
    for name in DUMP_FILES:
        remove(folder / name)
    names = [name for name in DUMP_FILES if (folder / STAGE / name).exists()]
    for name in reversed(names):
        (folder / STAGE / name).rename(folder / name)
    sizes = {name: _bytes(folder / name) for name in names}
    description = {**description, "bytes": sizes, "complete": True}
    _mark(folder, description)
    return description


def _refuse_foreign(folder: Path) -> None:
    marker = _read_marker(folder)
    for path in sorted(folder.iterdir()):
        if not _is_simulated(path, marker):
            raise OrdrecError(
                f"{folder} holds {path.name}, which is not as a simulation wrote it. "
                "Choose a new or empty folder."
            )


def _is_simulated(path: Path, marker: dict[str, Any] | None) -> bool:
    if path.match(f".{MARKER}.*.partial") or path == lock_file(path.with_name(MARKER)):
        return True
    if marker is None or path.is_symlink():
        return False
    if path.name not in DUMP_FILES:
        return path.name in (MARKER, STAGE)
    if path.is_dir() and not all(file.match("mv_*.txt") for file in path.iterdir()):
        return False
    # The size tells a real dump that was copied over a simulation.
    return not marker["complete"] or marker["bytes"].get(path.name) == _bytes(path)


def _read_marker(folder: Path) -> dict[str, Any] | None:
    try:
        marker = json.loads((folder / MARKER).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    match marker:
        case {"complete": False} | {"complete": True, "bytes": dict()}:
            return dict(marker)
    return None


def _mark(folder: Path, description: dict[str, Any]) -> None:
    write_text(folder / MARKER, json.dumps(description, indent=2) + "\n")


def _bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
