"""Every layout of the Netflix Prize files, and the mistakes in them."""

import io
import shutil
import tarfile

import pytest

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.conversion import convert
from ordrec_cli.io.options import ReadOptions

ONE, TWO = "training_set/mv_0000001.txt", "training_set/mv_0000002.txt"
MOVIES = {
    TWO: "2:\n7,2,2004-01-02\n999999999,1,2003-05-06\n",
    ONE: "1:\n7,5,2004-03-19\n30,4,2001-01-01\n",
}
LISTS = {"probe.txt": "1:\n30\n2:\n7\n", "qualifying.txt": "1:\n999999999,2005-11-02\n"}
JUDGING = {"judging.txt": "1:\n3,1\n"}
WHOLE = MOVIES | LISTS | JUDGING
KAGGLE = {"combined_data_1.txt": MOVIES[ONE] + MOVIES[TWO]} | LISTS
TRAIN, PROBE = {(7, 1, 5), (999999999, 2, 1)}, {(30, 1, 4), (7, 2, 2)}


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def tar(files, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(as_bytes(content)))
    return buffer.getvalue()


def write(folder, files):
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(as_bytes(content))
    return folder


def splits(data):
    return [
        {
            (int(data.users.ids[user]), int(data.items.ids[item]), data.scale.values[level])
            for user, item, level in zip(part.users, part.items, part.levels, strict=True)
        }
        for part in data.splits.values()
    ]


INNER = {"download/training_set.tar": tar(MOVIES, "w")}
ARCHIVES = {"nf_prize_dataset.tar.gz": tar(INNER | LISTS), "grand_prize.tar.gz": tar(JUDGING)}


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize(
    "files",
    [
        WHOLE,
        ARCHIVES,
        INNER | LISTS | JUDGING,
        WHOLE | ARCHIVES,
        KAGGLE | JUDGING,
        WHOLE | {"judging.txt": "1:\n3\n"},
    ],
)
def test_every_layout_gives_the_papers_splits(tmp_path, files, one_by_one):
    write(tmp_path, files)
    data = convert(list(tmp_path.iterdir()) if one_by_one else [tmp_path])
    assert splits(data) == [TRAIN, PROBE, {(999999999, 1, 3)}]
    assert (data.origin.name, data.origin.caveats, data.origin.simulated) == ("netflix", (), False)


def test_without_judging_the_probe_is_halved(tmp_path):
    archive = shutil.make_archive(tmp_path / "kaggle", "zip", write(tmp_path / "k", KAGGLE))
    data = convert([archive])
    train, validation, test = splits(data)
    assert (train, validation | test, len(test)) == (TRAIN, PROBE, 1)
    assert "not the paper's" in data.origin.caveats[0]
    assert data.fingerprint == convert([write(tmp_path / "o", MOVIES | LISTS)]).fingerprint


def test_an_explicit_split_covers_all_ratings(tmp_path):
    data = convert([write(tmp_path, WHOLE)], ReadOptions(split="latest:0,1"))
    assert splits(data)[1:] == [set(), {(7, 1, 5), (999999999, 1, 3)}]
    assert "not the paper's" in data.origin.caveats[0]


@pytest.mark.parametrize(
    ("files", "sources"),
    [
        (WHOLE | {"SIMULATED.json": "{}"}, ["."]),
        (WHOLE | {"SIMULATED.json": "{}"}, ["training_set"]),
        ({"all.tgz": tar(WHOLE | {"inner/SIMULATED.json": "{}"})}, ["all.tgz"]),
        ({"table.csv": "1,1,1\n1,2,2\n", "SIMULATED.json": "{}"}, ["table.csv"]),
    ],
)
def test_the_marker_of_simulated_data_is_found(tmp_path, files, sources):
    write(tmp_path, files)
    data = convert([tmp_path / name for name in sources], ReadOptions(split="none"))
    assert data.origin.simulated


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"probe.txt": None}, "needs probe.txt"),
        ({"probe.txt": "1:\n"}, "names no ratings"),
        ({"qualifying.txt": None}, "needs qualifying.txt"),
        ({ONE: None, TWO: None}, "training ratings are missing"),
        ({TWO: None}, "probe.txt, line 4: .* movie 2 by user 7"),
        ({TWO: ""}, "mv_0000002.txt is empty"),
        ({TWO: "2:\n7,6,2004-01-02\n"}, "mv_0000002.txt, line 2: .*rating is 6"),
        ({TWO: "2:\n7,2,2004-01-0"}, "line 2: '7,2,2004-01-0'"),
        ({"judging.txt": "2:\n3,1\n"}, "judging.txt, line 2: a rating of movie 2"),
        ({"judging.txt": "1:\n3,1\n3,0\n"}, r"2 rating\(s\) for the 1 row"),
        ({"judging.txt": "1:\n3,2\n"}, "flag is 2"),
        ({"copy/probe.txt": "1:\n"}, "differ in size"),
        (KAGGLE, "only one of the two copies"),
        ({"trainIdx1.txt": "0|0\n"}, "Choose with `format`"),
        ({"cut.tar.gz": tar(JUDGING)[:-5]}, "Cannot read .*cut.tar.gz"),
        ({"cut.zip": "PK"}, "Cannot read .*cut.zip"),
        (dict.fromkeys(WHOLE), "Found no file of a dump"),
    ],
)
def test_mistakes_are_named(tmp_path, change, message):
    with pytest.raises(OrdrecError, match=message):
        convert([write(tmp_path, WHOLE | change)])


@pytest.mark.parametrize("option", [{"skip_bad_rows": True}, {"step": 1.0}, {"levels": "1,2"}])
def test_table_options_are_refused(tmp_path, option):
    with pytest.raises(OrdrecError, match="is for ratings tables"):
        convert([write(tmp_path, WHOLE)], ReadOptions(**option))
