"""The run cache: finished work, stored whole or not at all under a hash of what decides it.

The hash covers the code, so what another version stored has other names and is never touched.
"""

import hashlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

import ordrec_cli
from ordrec_cli import _kernels
from ordrec_cli.models import model_class
from ordrec_cli.rankers import ranker_class
from ordrec_cli.system.files import check_folder, real, remove_unfinished, replacing
from ordrec_cli.system.leftovers import afterwards, needed_folder, scratch_folder

FOLDER_NAME = ".ordrec-cache"
PACKAGE = Path(ordrec_cli.__file__).parent
# Every other folder counts as able to change a result. A config's values are in the keys.
IGNORED_FOLDERS = ("cli", "report", "configs")
NUMERIC_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pyarrow")  # arithmetic, random streams
Stored = TypeVar("Stored")

_scratch: ContextVar[Path | None] = ContextVar("scratch", default=None)


@contextmanager
def writing_nothing() -> Iterator[None]:
    """A dry run: what it downloads or converts goes to a temporary folder, and not to a cache."""
    with scratch_folder() as folder:
        earlier = _scratch.set(folder)
        try:
            yield
        finally:
            _scratch.reset(earlier)


def writable(path: Path) -> Path:
    """Where to write a cache's file: there or, in a dry run, in its temporary folder."""
    return folder / path.name if (folder := _scratch.get()) else path


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@cache
def run_version(model: str, ranker: str | None = None) -> str:
    """A hash of the code behind a run, with the outside packages that its model and ranker use.

    The kernels count by their source, so that a cluster's workers may each have their own build.
    """
    classes = model_class(model).__mro__ + (ranker_class(ranker).__mro__ if ranker else ())
    packages = {kind.__module__.partition(".")[0] for kind in classes}
    outside = sorted(packages - {ordrec_cli.__name__} - sys.stdlib_module_names)
    libraries = [*map(version, ranker_class(ranker).libraries)] if ranker else []
    outside_code = [*map(_package_version, outside), *libraries]
    return key_of(_shared_version(), _kernels.active.SOURCE_HASH, *outside_code)


def conversion_version() -> str:
    """A hash of the code behind a conversion, with the compiled readers."""
    compiled = [*PACKAGE.glob("_kernels/scanner.*"), *PACKAGE.glob("_kernels/fields.*")]
    return key_of(_shared_version(), _hashes(PACKAGE, compiled))


@cache
def _shared_version() -> str:
    sources = (
        path
        for path in PACKAGE.rglob("*.py")
        if path.relative_to(PACKAGE).parts[0] not in IGNORED_FOLDERS
    )
    libraries = [version(name) for name in NUMERIC_LIBRARIES]
    return key_of(_hashes(PACKAGE, sources), libraries, sys.version_info[:2])


def _package_version(name: str) -> str:
    """A hash of an imported package's Python and compiled files. It may be a single module."""
    module = sys.modules[name]
    if not hasattr(module, "__path__"):
        path = Path(str(module.__file__))
        return key_of(_hashes(path.parent, [path]))
    suffixes = (".py", *EXTENSION_SUFFIXES)
    return key_of(
        *(
            _hashes(folder, (path for path in folder.rglob("*") if path.name.endswith(suffixes)))
            for folder in map(Path, module.__path__)
        )
    )


def _hashes(folder: Path, paths: Iterable[Path]) -> dict[str, str]:
    """By name within the folder, so that it does not matter where the code is installed."""
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in paths
        if path.is_file()  # an editor's lock on a file can be a link to nowhere
    }


@dataclass(frozen=True)
class RunCache:
    folder: Path

    @classmethod
    def inside(cls, output_folder: Path) -> Self:
        return cls(real(output_folder / FOLDER_NAME))

    @classmethod
    @contextmanager
    def in_use(cls, output_folder: Path) -> Iterator[Self]:
        """Afterwards it holds nothing that a worker had half written, and is gone if empty."""
        check_folder(output_folder / FOLDER_NAME)
        runs = cls.inside(output_folder)
        with needed_folder(runs.folder), afterwards(partial(remove_unfinished, runs.folder)):
            yield runs

    @staticmethod
    def holds(path: Path) -> bool:
        return FOLDER_NAME in path.parts

    def path(self, key: str, suffix: str = ".json") -> Path:
        return self.folder / f"{key}{suffix}"

    def get(self, key: str, kind: type[Stored]) -> Stored | None:
        try:
            return _adapter(kind).validate_json(self.path(key).read_bytes())  # type: ignore[no-any-return]
        except (FileNotFoundError, ValidationError):  # a damaged entry is worked out again
            return None

    def get_or_make(self, key: str, kind: type[Stored], make: Callable[[], Stored]) -> Stored:
        if (value := self.get(key, kind)) is None:
            value = make()
            with replacing(self.path(key)) as temporary:
                temporary.write_bytes(_adapter(kind).dump_json(value))
        return value


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)  # each is slow to build
