"""The run cache: finished work, stored whole or not at all under a hash of what decides it."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

import ordrec_cli
from ordrec_cli.system.files import check_folder, replacing

FOLDER_NAME = ".ordrec-cache"
PACKAGE = Path(ordrec_cli.__file__).parent
Stored = TypeVar("Stored")


def key_of(*deciders: object) -> str:
    return hashlib.sha256(json.dumps(deciders, sort_keys=True).encode()).hexdigest()[:32]


@cache
def code_version(*parts: str, without: tuple[str, ...] = ()) -> str:
    """A hash of the release and of the package's named files and folders, less some file names."""
    digest = hashlib.sha256(ordrec_cli.__version__.encode())
    for part in parts:
        for path in sorted((PACKAGE / part).glob("*.py")) or [PACKAGE / part]:
            if path.name not in without:
                digest.update(path.read_bytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class RunCache:
    folder: Path

    @classmethod
    def inside(cls, output_folder: Path) -> Self:
        check_folder(output_folder / FOLDER_NAME)
        return cls((output_folder / FOLDER_NAME).resolve())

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
