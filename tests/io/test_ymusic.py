"""The Yahoo! Music files, with and without test scores, and the mistakes in them."""

import shutil

import pytest
from test_netflix import splits, write

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.conversion import convert
from ordrec_cli.io.options import ReadOptions

FILES = {
    "trainIdx1.txt": "0|2\n9\t85\t10\t21:05:01\n0\t84\t10\t21:05:00\n7|1\n9\t4\t3\t08:30:00\n",
    "validationIdx1.txt": "0|1\n40\t5\t9\t23:00:00\n7|1\n0\t100\t4\t00:00:00\n",
    "testIdx1.txt": "7|1\n40\t25\t5\t00:00:00\n",
}
TRAIN, VALIDATION = {(0, 9, 9), (0, 0, 8), (7, 9, 0)}, {(0, 40, 1), (7, 0, 10)}


@pytest.mark.parametrize("packing", ["folder", "files", "tar", "gztar", "zip"])
def test_every_layout_gives_the_papers_splits(tmp_path, packing):
    folder = write(tmp_path / "dump", FILES)
    sources = {"folder": [folder], "files": sorted(folder.iterdir())}.get(packing)
    data = convert(sources or [shutil.make_archive(tmp_path / "all", packing, folder)])
    assert splits(data) == [TRAIN, VALIDATION, {(7, 40, 3)}]
    assert data.scale.values == tuple(range(11))
    assert data.origin.caveats == ()


@pytest.mark.parametrize("test_file", [None, "7|1\n40\t5\t00:00:00\n"])
def test_without_test_scores_validation_is_halved(tmp_path, test_file):
    data = convert([write(tmp_path, FILES | {"testIdx1.txt": test_file})])
    train, validation, test = splits(data)
    assert (train, validation | test, len(test)) == (TRAIN, VALIDATION, 1)
    assert "not the paper's" in data.origin.caveats[0]


def test_an_explicit_split_goes_by_day_and_time(tmp_path):
    write(tmp_path, FILES | {"probe.txt": "of another dump"})
    data = convert([tmp_path], ReadOptions(format="ymusic", split="latest:1,1"))
    assert splits(data)[1:] == [{(0, 0, 8), (7, 0, 10)}, {(0, 9, 9), (7, 40, 3)}]
    assert "not the paper's" in data.origin.caveats[0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("trainIdx1.txt", None, "trainIdx1.txt is missing"),
        ("validationIdx1.txt", None, "validationIdx1.txt is missing"),
        ("testIdx1.txt", "7|0\n", "holds no ratings"),
        ("testIdx1.txt", "7|2\n1\t5\t5\t00:00:00\n", "line 2: the file is cut off"),
        ("testIdx1.txt", "7|1\n8|0\n", r"line 2: '8\|0': user 7 lacks 1 row"),
        ("testIdx1.txt", "7|0\n1\t5\t5\t00:00:00\n", "more rows than its count"),
        ("testIdx1.txt", "7|1\n1\t101\t5\t00:00:00\n", "score is 101"),
        ("testIdx1.txt", "7|2\n1\t5\t00:00:00\n2\t5\t5\t00:00:00\n", "line 3: .*first row"),
    ],
)
def test_mistakes_are_named(tmp_path, name, text, message):
    with pytest.raises(OrdrecError, match=message):
        convert([write(tmp_path, FILES | {name: text})])
