"""The Yahoo! Music files of KDD Cup 2011, track 1. See docs/inputs.md."""

import re
from itertools import chain

import numpy as np

from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.scale import Scale
from ordrec_cli.data.splits import halve_validation
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.dumps.blocks import BlockLayout, Columns, Field, read_blocks
from ordrec_cli.io.dumps.rows import joined, rating_rows
from ordrec_cli.io.sources.archives import Member

_FILES = ("trainIdx1.txt", "validationIdx1.txt", "testIdx1.txt")  # in the order of SPLITS
_TRAIN_FILE, _VALIDATION_FILE, _TEST_FILE = _FILES
_TIME = (
    Field("day", 0, 49_000),  # so that the seconds fit 32 bits
    Field("hour", 0, 24),
    Field("minute", 0, 59),
    Field("second", 0, 60),
)
_SCORED = BlockLayout(
    b"#|#",
    b"#\t#\t#\t2:2:2",
    (Field("item"), Field("score", 0, 100), *_TIME),
    "USER|COUNT, or item, score, day and HH:MM:SS with tabs between",
    counted=True,
)
_UNSCORED = BlockLayout(
    b"#|#",
    b"#\t#\t2:2:2",
    (Field("item"), *_TIME),
    "USER|COUNT, or item, day and HH:MM:SS as in the file's first row",
    counted=True,
)
_NO_TEST_SCORES = (
    "The test set is not the paper's: without scores in testIdx1.txt, the validation set is "
    "split at random into a validation half and a test half."
)


class YMusicReader:
    """Takes the files in any order, as an archive yields them."""

    file_names = re.compile("|".join(map(re.escape, _FILES)))

    def __init__(self) -> None:
        self.files: dict[str, Columns] = {}

    def read(self, member: Member) -> None:
        chunks = member.chunks()
        start = next(chunks, b"")
        whole = chain([start], chunks)
        if member.name == _TEST_FILE and _first_row_lacks_score(start):
            read_blocks(whole, member.location, _UNSCORED, lambda _: {})  # only to check it
        else:
            self.files[member.name] = read_blocks(whole, member.location, _SCORED, self._keep)

    def _keep(self, chunk: Columns) -> Columns:
        levels = ((chunk["score"] + 5) // 10).astype(np.uint8)  # halves go up
        hours = chunk["day"].astype(np.int64) * 24 + chunk["hour"]  # from the dump's own day 0
        seconds = (hours * 3600 + chunk["minute"] * 60 + chunk["second"]).astype(np.uint32)
        return {"user": chunk["block_id"], "item": chunk["item"], "level": levels, "time": seconds}

    def rows(self, paper_split: bool, seed: int) -> Interactions:
        for name in (_TRAIN_FILE, _VALIDATION_FILE) if paper_split else (_TRAIN_FILE,):
            if name not in self.files:
                raise OrdrecError(
                    f"The Yahoo! Music file {name} is missing. Name it as a source too, or the "
                    f"folder or archive that holds {', '.join(_FILES)}."
                )
        names = [name for name in _FILES if name in self.files]
        sizes = [len(self.files[name]["user"]) for name in names]
        if 0 in sizes:
            raise OrdrecError(f"{names[sizes.index(0)]} holds no ratings. Download it again.")
        columns = joined([self.files.pop(name) for name in names])
        scale = Scale.of_numbers(range(11))
        note = f"Yahoo! Music: scores of {', '.join(names)}, divided by 10 and rounded."
        if not paper_split:
            return rating_rows(columns, scale, None, note)
        parts = np.repeat(np.arange(len(names), dtype=np.uint8), sizes)
        if _TEST_FILE in names:
            return rating_rows(columns, scale, parts, note)
        halve_validation(parts, seed)
        return rating_rows(columns, scale, parts, note, _NO_TEST_SCORES)


def _first_row_lacks_score(start: bytes) -> bool:
    rows = (line for line in start.split(b"\n") if line.strip() and b"|" not in line)
    return len(next(rows, b"").split()) == 3
