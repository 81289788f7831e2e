"""The output folder: never someone else's, and never unmarked or half replaced."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ordrec_cli.data.dataset import SIMULATED_MARKER as MARKER
from ordrec_cli.errors import OrdrecError
from ordrec_cli.simulation.layouts import NETFLIX_FILES, YMUSIC_FILES
from ordrec_cli.system.files import check_folder, write_text

STAGE = ".simulation.partial"
DUMP_FILES = (*NETFLIX_FILES, *YMUSIC_FILES)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a hidden place to write in. An earlier simulation stays whole until `publish`."""
    stage = folder / STAGE
    try:
        _refuse_foreign(folder)
        check_folder(folder)
        if not (folder / MARKER).exists():
            _mark(folder, {"complete": False})
        _remove(stage)
        stage.mkdir()
        try:
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        raise OrdrecError(f"Cannot write in {folder}: {error.strerror}.") from error


def publish(folder: Path, description: dict[str, Any]) -> dict[str, Any]:
    """Replace the folder's files with the staged ones, and return what the marker says."""
    _refuse_foreign(folder)  # again, since minutes may have passed
    _mark(folder, {"complete": False})
    # Training data leaves first and arrives last: without it, no reader takes this for a dump.
    for name in DUMP_FILES:
        _remove(folder / name)
    names = [name for name in DUMP_FILES if (folder / STAGE / name).exists()]
    for name in reversed(names):
        (folder / STAGE / name).rename(folder / name)
    sizes = {name: _bytes(folder / name) for name in names}
    description = {**description, "bytes": sizes, "complete": True}
    _mark(folder, description)
    return description


def _refuse_foreign(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise OrdrecError(f"{folder} is not a folder. Choose a new or empty folder.")
    marker = _read_marker(folder)
    for path in sorted(folder.iterdir()):
        if not _is_simulated(path, marker):
            raise OrdrecError(
                f"{folder} holds {path.name}, which is not as a simulation wrote it. "
                "Choose a new or empty folder."
            )


def _is_simulated(path: Path, marker: dict[str, Any] | None) -> bool:
    if path.match(f".{MARKER}.*.partial"):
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


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
