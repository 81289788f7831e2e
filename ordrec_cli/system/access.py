"""Who may read what is written: no more people than could read what it replaces or is made from."""

import os
import re
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_ABSOLUTE_FOLDERS = re.compile(r"""(?<![^\s'"=(])(?:/(?:[^/\s]+/)+|[A-Za-z]:\\(?:[^\\\s]+\\)+)""")


def copy_access(old: Path, new: Path) -> None:
    """Give `new` the mode and access list of `old` and, where permitted, its owner and group."""
    before = old.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    with suppress(OSError):  # some file systems have no modes
        if new.stat().st_gid == before.st_gid:
            shutil.copystat(old, new)
            os.utime(new)
        else:  # another group gets only what everyone has
            mode = stat.S_IMODE(before.st_mode)
            new.chmod(mode & ~stat.S_IRWXG | mode & (mode & stat.S_IRWXO) << 3)


def withheld(sources: Iterable[os.stat_result], folder: Path) -> int:
    """The bits of its mode that a new file in `folder` must lack, if it is made from these."""
    if os.name != "posix":
        return 0
    parent = next(filter(Path.exists, (folder, *folder.parents))).stat()
    group, bits = parent.st_gid if parent.st_mode & stat.S_ISGID else os.getegid(), 0
    for source in sources:
        if not source.st_mode & stat.S_IROTH:
            shared = source.st_mode & stat.S_IRGRP and source.st_gid == group
            bits |= stat.S_IRWXO if shared else stat.S_IRWXO | stat.S_IRWXG
    return bits


def without_folders(text: str) -> str:
    """For text that is stored or published: its absolute paths would show whose machine made it.

    A path in the current folder becomes relative, and any other loses its folders.
    """
    for folder, short in ((Path.cwd(), ""), (Path.home(), ".../")):
        if folder.name:  # these two may have spaces, at which the pattern for the others stops
            text = re.sub(rf"""(?<![^\s'"=(]){re.escape(f"{folder}{os.sep}")}""", short, text)
    return _ABSOLUTE_FOLDERS.sub(".../", text)
