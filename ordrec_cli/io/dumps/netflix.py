"""The Netflix Prize files, as released and as Kaggle holds them. See docs/inputs.md."""

import re
from itertools import chain

import numpy as np

from ordrec_cli.data.arrays import Array, chunks, pair_keys
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.scale import Scale
from ordrec_cli.data.splits import TEST, VALIDATION, halve_validation
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.dumps.blocks import BlockLayout, Columns, Field, read_blocks
from ordrec_cli.io.dumps.rows import joined, rating_rows
from ordrec_cli.io.sources.archives import Member

PROBE, QUALIFYING, JUDGING = "probe.txt", "qualifying.txt", "judging.txt"
_USER, _STARS = Field("user"), Field("rating", 1, 5)
_DATE = (Field("year"), Field("month", 1, 12), Field("day", 1, 31))
# Days since 1970, for as many months as seconds fit 32 bits
_MONTH_STARTS = np.arange("1970-01", "2106-01", dtype="M8[M]").astype("M8[D]").astype(np.uint32)
_TRAINING = BlockLayout(b"#:", b"#,#,4-2-2", (_USER, _STARS, *_DATE), "MOVIE: or 5501,4,2004-03-19")
_LAYOUTS = {
    PROBE: BlockLayout(b"#:", b"#", (_USER,), "MOVIE: or a user such as 5501"),
    QUALIFYING: BlockLayout(b"#:", b"#,4-2-2", (_USER, *_DATE), "MOVIE: or 5501,2005-11-02"),
    JUDGING: BlockLayout(b"#:", b"#,#", (_STARS, Field("flag", 0, 1)), "MOVIE: or 4,0"),
}
_UNFLAGGED = BlockLayout(b"#:", b"#", (_STARS,), "MOVIE: or a rating such as 4")
_NO_JUDGING = (
    "The test set is not the paper's: without judging.txt, the probe set is split at random "
    "into a validation half and a test half."
)


class NetflixReader:
    """Takes the files in any order, as an archive yields them."""

    file_names = re.compile(r"(mv_\d+|combined_data_\d+|probe|qualifying|judging)\.txt")

    def __init__(self) -> None:
        self.files: dict[str, Columns] = {}
        self.locations: dict[str, str] = {}

    def read(self, member: Member) -> None:
        layout = _LAYOUTS.get(member.name, _TRAINING)
        rest = member.chunks()
        start = next(rest, b"")
        if member.name == JUDGING and b"," not in start:  # the flag is never used
            layout = _UNFLAGGED
        columns = read_blocks(
            chain([start], rest), member.location, layout, lambda chunk: self._keep(chunk, layout)
        )
        self.files[member.name], self.locations[member.name] = columns, member.location

    def _keep(self, chunk: Columns, layout: BlockLayout) -> Columns:
        kept = {"item": chunk["block_id"]}
        if "user" in chunk:
            kept["user"] = chunk["user"]
        if "rating" in chunk:
            kept["level"] = (chunk["rating"] - 1).astype(np.uint8)
        if "year" in chunk:
            month = (chunk["year"] - 1970) * 12 + chunk["month"] - 1
            days = _MONTH_STARTS.take(month, mode="clip") + chunk["day"].astype(np.uint32) - 1
            kept["time"] = days * np.uint32(86_400)
        if layout is not _TRAINING:
            kept["line"] = chunk["line"]
        return kept

    def rows(self, paper_split: bool, seed: int) -> Interactions:
        training = self._training_names()
        if paper_split and PROBE not in self.files:
            raise OrdrecError(
                "The validation set needs probe.txt, which nf_prize_dataset.tar.gz and Kaggle's "
                f"copy both hold. Name it as a source too, or give another {option('split')}."
            )
        judged = [self._judged()] if JUDGING in self.files else []
        training_count = sum(len(self.files[name]["user"]) for name in training)
        columns = joined([*(self.files.pop(name) for name in training), *judged])
        scale = Scale.of_numbers(range(1, 6))
        note = f"Netflix Prize: {len(training):,} training file(s), " + (
            "and qualifying.txt with judging.txt." if judged else "and no judging.txt."
        )
        if not paper_split:
            return rating_rows(columns, scale, None, note)
        parts = np.zeros(len(columns["user"]), np.uint8)
        parts[training_count:] = TEST
        probe_rows = self._probe_rows(columns, training_count)
        parts[probe_rows] = VALIDATION
        if not judged:
            halve_validation(parts, seed)
        return rating_rows(columns, scale, parts, note, "" if judged else _NO_JUDGING)

    def _training_names(self) -> list[str]:
        """Sorted, so that a seeded split does not depend on the order inside an archive."""
        names = sorted(self.files.keys() - _LAYOUTS.keys(), key=lambda name: (len(name), name))
        if not names:
            raise OrdrecError(
                "The Netflix training ratings are missing. Name nf_prize_dataset.tar.gz, "
                "training_set.tar, the training_set folder or Kaggle's combined_data files too."
            )
        if len({name.startswith("mv_") for name in names}) > 1:
            raise OrdrecError(
                "The sources hold both the original mv_ files and Kaggle's combined_data files. "
                "Name only one of the two copies."
            )
        return names

    def _judged(self) -> Columns:
        """The qualifying pairs with their ratings, if the two files agree row by row."""
        if QUALIFYING not in self.files:
            raise OrdrecError(
                "judging.txt needs qualifying.txt, which says whose ratings it holds. "
                "Name it as a source too: nf_prize_dataset.tar.gz holds it."
            )
        pairs, answers = self.files[QUALIFYING], self.files[JUDGING]
        asked, answered = len(pairs["item"]), len(answers["item"])
        for row in np.flatnonzero(pairs["item"][:answered] != answers["item"][:asked])[:1]:
            raise OrdrecError(
                f"{self.locations[JUDGING]}, line {answers['line'][row]}: a rating of movie "
                f"{answers['item'][row]}, but line {pairs['line'][row]} of qualifying.txt is "
                f"about movie {pairs['item'][row]}. The two files must match row by row."
            )
        if asked != answered or not asked:
            raise OrdrecError(
                f"{self.locations[JUDGING]} has {answered:,} rating(s) for the {asked:,} row(s) of "
                f"{self.locations[QUALIFYING]}. One of them is cut off: download it again."
            )
        return pairs | {"level": answers["level"]}

    def _probe_rows(self, columns: Columns, training_count: int) -> Array:
        """Where the probe's pairs are among the training rows. Each must be there."""
        probe = self.files[PROBE]
        if not len(probe["user"]):
            raise OrdrecError(f"{self.locations[PROBE]} names no ratings. Download it again.")
        # Movie first, as in the files, so that successive searches stay close together
        wanted, first_rows = np.unique(pair_keys(probe["item"], probe["user"]), return_index=True)
        seen, found = np.zeros(len(wanted), bool), []
        for chunk in chunks(training_count):
            keys = pair_keys(columns["item"][chunk], columns["user"][chunk])
            nearest = np.searchsorted(wanted, keys)
            hits = np.flatnonzero(wanted.take(nearest, mode="clip") == keys)
            seen[nearest[hits]] = True
            found.append(chunk.start + hits)
        if not seen.all():
            row = first_rows[~seen].min()
            raise OrdrecError(
                f"{self.locations[PROBE]}, line {probe['line'][row]}: the training files have no "
                f"rating of movie {probe['item'][row]} by user {probe['user'][row]} "
                f"({np.count_nonzero(~seen):,} such pair(s) in all). A file is missing or cut "
                "off: all of training_set, or all four combined_data files, are needed."
            )
        return np.concatenate(found)
