import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from test_tables import ratings_of

from ordrec_cli.cli import main
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.conversion import convert, convert_columns
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.store.data import load_data

REPEATED = {"user": [1, 1, 1, 2], "item": [7] * 4, "rating": [5, 2, 3, 1], "time": [1, 3, 2, 1]}


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "films.csv"
    path.write_text("".join(f"{n % 10},{n},{n % 5},{n}\n" for n in range(200)))
    return path


def run(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments)])


@pytest.mark.parametrize(
    ("options", "kept"),
    [({}, "2"), ({"columns": "time=none"}, "3"), ({"duplicates": "highest"}, "5")],
)
def test_duplicates(options, kept):
    data = convert_columns(REPEATED, ReadOptions(split="none", **options))
    assert ratings_of(data) == {("1", "7"): kept, ("2", "7"): "1"}
    assert "Dropped 2 duplicate" in data.origin.summary[1]


def test_duplicates_can_be_an_error():
    with pytest.raises(OrdrecError, match="User '1' rated item '7' more than once"):
        convert_columns(REPEATED, ReadOptions(duplicates="error"))


def test_random_split_is_drawn_over_kept_rows_in_source_order(source):
    source.write_text("0,0,4,-1\n" + source.read_text())  # loses to the row below it
    data = convert([source], ReadOptions(split="random:0.1,0.2"))
    expected = np.flatnonzero(~(np.random.default_rng(0).random(200) < 0.8))
    assert sorted(int(item) for _, item in ratings_of(data, "test")) == expected.tolist()


def test_short_users_stay_in_train_and_are_counted(source):
    source.write_text(source.read_text() + "new,1,1,1\n")
    data = convert([source], ReadOptions(split="latest:4,6"))
    assert [len(split) for split in data.splits.values()] == [101, 40, 60]
    assert "1 user(s) with too few ratings" in data.origin.summary[-1]


def test_ready_made_splits(source, tmp_path):
    test, validation = tmp_path / "test.tsv", tmp_path / "validation.csv"
    test.write_text("0\t0\t3\t-5\nnew\t1\t1\t1\n")
    validation.write_text("item,user,rating\n500,1,2\n")
    data = convert([source], ReadOptions(test=test))
    assert ratings_of(data, "test") == {("0", "0"): "3", ("new", "1"): "1"}
    assert len(data.train) + len(data.validation) == 199
    assert len(data.validation) == (np.random.default_rng(0).random(199) >= 0.9).sum()
    data = convert([source], ReadOptions(test=test, validation=validation))
    assert [len(split) for split in data.splits.values()] == [199, 1, 2]
    with pytest.raises(OrdrecError, match="already gives"):
        convert([source], ReadOptions(test=test, split="random:0.1,0.1"))


def test_several_files_and_arrays_equal_one_file(source, tmp_path):
    lines, halves = source.read_text().splitlines(True), [tmp_path / "a", tmp_path / "b"]
    halves[0].write_text("".join(lines[:70]))
    halves[1].write_text("".join(lines[70:]))
    n = np.arange(200)
    arrays = convert_columns({"user": n % 10, "item": n.astype(float), "rating": n % 5})
    assert convert([source]).fingerprint == convert(halves).fingerprint == arrays.fingerprint


def test_ids_in_memory_are_text():
    ids = [196, "196", 196.0, 'a,"b"', 10**20]
    data = convert_columns({"user": ids, "item": range(5), "rating": range(5)})
    assert data.users.ids == ["196", 'a,"b"', str(10**20)]
    with pytest.raises(OrdrecError, match="row 2: the rating is empty"):
        convert_columns({"user": [1, 2], "item": [1, 2], "rating": [1, None]})


def test_data_frame():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(REPEATED).astype({"user": "category", "item": "Int64"})
    frame["time"] = pandas.to_datetime(frame["time"], unit="D")
    assert convert_columns(frame).fingerprint == convert_columns(REPEATED).fingerprint


@pytest.mark.slow
def test_pandas_and_duckdb_are_not_needed():
    script = (
        "import sys; sys.modules.update(pandas=None, duckdb=None)\n"
        "from ordrec_cli.io.conversion import convert_columns\n"
        f"convert_columns({REPEATED})"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_command_saves_and_reports(source, tmp_path):
    output = tmp_path / "out.h5"
    assert "Scale: 5 levels, 0 < 1 < 2 < 3 < 4." in run(source, "-o", output).stdout
    report = json.loads(run(source, "-o", output, "--split", "latest:1,2", "--json").stdout)
    assert report["ratings"] == {"train": 170, "validation": 10, "test": 20}
    data = load_data(output)
    assert (data.fingerprint, data.origin.name) == (report["fingerprint"], "films")


def test_failures_leave_files_untouched(source, tmp_path):
    output = tmp_path / "out.h5"
    output.write_text("earlier")
    assert "is also an input" in run(source, "-o", output, "--test", output).stderr
    source.write_text(source.read_text() + "1,2")
    result = run(source, "-o", output)
    assert (result.exit_code, output.read_text()) == (1, "earlier")
    assert "films.csv, line 201" in result.stderr
