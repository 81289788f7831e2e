"""Users' text is run by neither a spreadsheet nor a terminal."""

import csv
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import ordrec_cli
from ordrec_cli.io.formulas import escaped, unescaped
from ordrec_cli.io.writers.output import write_blocks

RUN = ['=HYPERLINK("a")', "=1", "@SUM(1)", "+cmd|' /C calc'!A0", "-2+f(1)", "\t=1", "\r@f(1)"]
PLAIN = ["-x3F", "@ann", "-1.5", "+44 20", "a=f(1)", "A+", "-", "'tis", "\tx", "Up (2009)"]
TITLE = "\x1b]0;title\x07\x9b2J"
CONTROL = re.compile("[\x07\x9b]|\x1b]")  # our own colours and bars have none of these


def rows(path, **dialect):
    with Path(path).open(newline="") as file:
        return list(csv.reader(file, **dialect))


def write_ratings(ids, levels="123"):
    with Path("r.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["user", "item", "rating"])
        items = [*ids, *"abcdefgh"]
        table.writerows(
            [user, item, levels[(u + i) % 3]]
            for u, user in enumerate(ids)
            for i, item in enumerate(items)
            if u != i
        )


@pytest.mark.parametrize(("name", "delimiter"), [("o.csv", ","), ("o.tsv", "\t")])
def test_only_what_could_run_gets_an_apostrophe(tmp_path, name, delimiter):
    cells = np.array(RUN + PLAIN, object)
    write_blocks([{"=head": cells, "number": np.full(len(cells), -1.5)}], tmp_path / name)
    expected = [*(f"'{one}" for one in RUN), *PLAIN]
    assert rows(tmp_path / name, delimiter=delimiter) == [
        ["'=head", "number"],
        *([one, "-1.5"] for one in expected),
    ]


def test_the_apostrophes_can_be_undone():
    texts = [*RUN, *PLAIN, "'=1", "''=1"]
    assert unescaped([escaped(one) for one in texts]) == texts
    assert unescaped(["=1", "'=1"]) == ["=1", "'=1"]


def test_another_tools_predictions_for_our_parts_match(ordrec):
    write_ratings(RUN[:5])
    ordrec("convert", "r.csv", "-o", "d.h5")
    ordrec("split", "d.h5", "--csv", "parts")
    _, *pairs = rows("parts/test.csv")
    assert all(user.startswith("'") for user, *_ in pairs)
    users, items, _ = zip(*pairs, strict=True)
    theirs = {"user": users, "item": items, "prediction": [2.0] * len(pairs)}
    assert ordrec_cli.evaluate_predictions(theirs, "d.h5")["rmse"] <= 1


@pytest.mark.slow
def test_no_command_prints_a_control_character(ordrec):
    levels = [f"{name}{TITLE}" for name in "xyz"]
    write_ratings([f"{n}{TITLE}" for n in range(5)], levels)
    data, model = f"d{TITLE}.h5", f"m{TITLE}.h5"
    said = [ordrec.error("train", "r.csv"), ordrec.error("info", f"no{TITLE}")]
    for words in (
        ("convert", "r.csv", "--levels", ",".join(levels), "-o", data),
        ("train", data, "-o", model, "--epochs", 1, "--factors", 2),
        ("info", data),
        ("info", model, "--user", f"0{TITLE}"),
        ("eval", model, "--by", "level"),
    ):
        said.append(ordrec(*words).output)
    assert not CONTROL.search("".join(said))
    assert r"x\x1b]0;title\x07" in said[2]
    assert f"0{TITLE}," in ordrec("predict", model, "r.csv").stdout  # a pipe gets the exact ids

    if os.name == "posix":
        reader, terminal = os.openpty()
        command = [sys.executable, "-m", "ordrec_cli", "predict", model, "r.csv"]
        with subprocess.Popen(command, stdout=terminal, stderr=terminal):
            os.close(terminal)
            shown = b""
            with suppress(OSError):
                while more := os.read(reader, 4096):
                    shown += more
        os.close(reader)
        assert rb"0\x1b]0;title" in shown
        assert not CONTROL.search(shown.decode())


def test_python_logs_and_raises_no_control_character(ordrec, caplog):
    Path(name := f"r{TITLE}.csv").write_text(f"user,item,rating\na,b,1\nb,c,2\nc,d,{TITLE}\n")
    with pytest.raises(ordrec_cli.OrdrecError) as raised:
        ordrec_cli.load_ratings(name)
    assert not CONTROL.search(str(raised.value))
    ordrec_cli.io.columns.tables.log.warning("%s", TITLE)
    assert caplog.messages[-1] == r"\x1b]0;title\x07\x9b2J"


@pytest.mark.slow
@pytest.mark.parametrize("ids", [[*RUN[:5], "'=1"], ["=1", "@f(1)", "'=1", "-x"]])
def test_our_csv_is_read_back_with_its_own_ids(ordrec, ids):
    write_ratings(ids)
    ordrec("train", "r.csv", "--epochs", 1, "--factors", 2)
    ordrec("split", "r.csv.data.h5", "--csv", "parts")
    assert set(ordrec_cli.load_ratings("parts/train.csv").users.ids) == set(ids)
    ordrec("predict", "model.h5", "parts/test.csv", "-o", "p.csv")
    assert [row[:2] for row in rows("p.csv")] == [row[:2] for row in rows("parts/test.csv")]
    scored = ordrec.json("eval", "--predictions", "p.csv", "r.csv.data.h5")
    assert scored["rmse"] == pytest.approx(ordrec.json("eval")["rmse"])
