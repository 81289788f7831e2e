"""What every command that writes must do, and what particular ones must."""

import json
import multiprocessing.forkserver
import os
import shutil
import signal
import stat
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from test_faults import FIXTURES, ending, start

import ordrec_cli
from ordrec_cli.cli import main, options
from ordrec_cli.system.locks import locked

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and signals")

TUNE = "tune --factors 2 --workers 1 --threads 1 --max-trials 1 --set max_epochs=2"
TRAIN = "train --factors 2 --threads 1 --epochs 1 --choice none"
REPRODUCE = "reproduce mine.yaml --workers 1 --threads 1"
PARTS = "train.csv validation.csv test.csv"
REPORT = "tables.md tables.tex figures.tex results.csv results.json manifest.json report.html"


@dataclass(frozen=True)
class Writer:
    command: str
    inputs: str
    named: str = ""  # the outputs that the command line names
    unnamed: str = ""  # and those whose names are ours


def inside(folder, names):
    return " ".join(f"{folder}/{name}" for name in names.split())


WRITERS = [
    Writer("convert ratings.csv -o new/o.h5", "ratings.csv", "new/o.h5"),
    Writer("split data.h5 --split none -o new/o.h5", "data.h5", "new/o.h5"),
    Writer("split data.h5 --csv new", "data.h5", unnamed=inside("new", PARTS)),
    Writer(f"{TRAIN} ratings.csv -o new/o.h5", "ratings.csv", "new/o.h5"),
    Writer(f"{TRAIN} data.h5", "data.h5", unnamed="model.h5"),
    Writer("update ordrec.h5 ratings.csv --data data.h5 -o new/o.h5", "data.h5", "new/o.h5"),
    Writer("forget ordrec.h5 --user ann -o new/o.h5", "", "new/o.h5"),
    Writer("predict ordrec.h5 pairs.csv -o new/o.parquet", "ordrec.h5 pairs.csv", "new/o.parquet"),
    Writer("recommend ordrec.h5 --all -o new/o.xlsx", "ordrec.h5", "new/o.xlsx"),
    Writer("similar ordrec.h5 --all -o new/o.csv", "ordrec.h5", "new/o.csv"),
    Writer("calibrate ratings.csv -o new/o.h5", "ratings.csv", "new/o.h5"),
    Writer("calibrate ratings.csv", "ratings.csv", unnamed="model.h5"),
    Writer(f"{TUNE} data.h5 -o new/o.yaml", "data.h5", "new/o.yaml", "new/o.trials.csv"),
    Writer(f"{TUNE} data.h5", "data.h5", unnamed="tuned.yaml tuned.trials.csv"),
    Writer(f"{REPRODUCE} --out new", "data.h5 mine.yaml", unnamed=inside("new", REPORT)),
    Writer(f"{REPRODUCE} --write-parts new", "data.h5", unnamed=inside("new/mine/1", PARTS)),
    Writer("simulate ymusic1 --scale 0.00001 -o new", "", unnamed="new/trainIdx1.txt"),
]


@pytest.fixture(autouse=True)
def files(ordrec, no_figures, monkeypatch):
    for name in ("data.h5", "ordrec.h5", "ratings.csv", "pairs.csv"):
        shutil.copyfile(FIXTURES / name, name)
    Path("mine.yaml").write_text(
        "data: {path: data.h5}\nfactors: [2]\nbaseline: false\nmodels: {svdpp: {max_epochs: 2}}"
    )
    Path("temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temp").resolve()))
    monkeypatch.setattr(tempfile, "tempdir", None)
    usual = os.umask(0o022)
    yield
    os.umask(usual)


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def signal_while_writing(command, number, folder):
    """In a process of its own. The signal comes when the first file is whole but not in place."""
    os.chdir(folder)
    tempfile.tempdir = "temp"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    os.fsync = lambda _: signal.raise_signal(number)
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    main(command.split())


@pytest.fixture(scope="module", autouse=True)
def fork_server():
    """It imports everything only once, and starts before the tests have their own TMPDIR."""
    modules = ["pytest", "filelock", "ordrec_cli.api", "ordrec_cli.experiment.reproduce"]
    multiprocessing.forkserver.set_forkserver_preload([*modules, "ordrec_cli.report.folder"])
    multiprocessing.forkserver.ensure_running()


def status_after(command, number):
    context = multiprocessing.get_context("forkserver")
    process = context.Process(target=signal_while_writing, args=(command, number, Path.cwd()))
    process.start()
    process.join()
    return process.exitcode


def test_every_option_for_an_output_is_among_the_writers():
    for name, command in main.commands.items():
        tried = {w for one in WRITERS if one.command.startswith(name) for w in one.command.split()}
        for one in command.params:
            if one.type is options.OUTPUT or {"-o", "--output", "--out"} & set(one.opts):
                assert tried & set(one.opts), (name, one.opts)


@pytest.mark.slow
@pytest.mark.parametrize("writer", WRITERS, ids=lambda one: one.command)
def test_a_command_that_writes_loses_and_leaves_nothing(ordrec, writer, monkeypatch):
    words, before = writer.command.split(), everything()
    outputs = [Path(name) for name in f"{writer.named} {writer.unnamed}".split()]

    assert status_after(writer.command, signal.SIGINT) == 1
    assert everything() == before
    assert status_after(writer.command, signal.SIGTERM) in (-signal.SIGTERM, 128 + signal.SIGTERM)
    assert everything() == before

    for output in outputs:
        output.parent.mkdir(parents=True, exist_ok=True)
        for source in writer.inputs.split():
            for link in (os.symlink, os.link):
                link(Path(source).resolve(), output)
                assert "also an input" in ordrec.error(*words)
                output.unlink()
    for output in map(Path, writer.unnamed.split()):
        for content in (b"user,item,rating\nann,oak,5\n", before[Path("data.h5")]):
            output.write_bytes(content)
            with_it = everything()
            assert output.name in ordrec.error(*words)
            assert everything() == with_it
        output.unlink()

    ordrec(*words)
    assert {mode(output) for output in outputs} == {0o644}
    for output in outputs:
        output.chmod(0o640)
    unfinished = []  # the modes of the temporary files, just before they get the old ones' owners
    monkeypatch.setattr(
        os, "chown", lambda path, *_: unfinished.append(mode(path) & mode(path.parent))
    )
    ordrec(*words)
    assert {mode(output) for output in outputs} == {0o640}
    assert {bits & 0o077 for bits in unfinished} == {0}
    assert before.items() <= everything().items()
    assert not [path for path in everything() if path.name.endswith((".partial", "-lock"))]


@pytest.mark.slow
@pytest.mark.parametrize("writer", [one for one in WRITERS if one.inputs], ids=lambda w: w.command)
def test_what_is_made_from_a_private_file_is_private(ordrec, writer):
    Path(writer.inputs.split()[0]).chmod(0o600)
    before = everything()
    ordrec(*writer.command.split())
    assert {mode(path) & 0o077 for path in everything().keys() - before.keys()} == {0}
    assert os.umask(0o022) == 0o022


@pytest.mark.slow
def test_an_update_goes_through_a_link_and_keeps_the_mode_and_group(ordrec):
    group = max(os.getgroups() if os.geteuid() else [1], default=os.getegid())
    os.chown("ordrec.h5", -1, group)
    Path("ordrec.h5").chmod(0o640)
    Path("current.h5").symlink_to("ordrec.h5")
    Path("batch.csv").write_text("user,item,rating\nnew,oak,1\n")
    ordrec("update", "current.h5", "batch.csv", "--data", "data.h5", "-o", "current.h5")
    assert Path("current.h5").is_symlink()
    assert "new" in ordrec_cli.load("ordrec.h5").trained.users.ids
    assert (mode("ordrec.h5"), Path("ordrec.h5").stat().st_gid) == (0o640, group)
    Path("ordrec.h5").chmod(0o600)
    ordrec("update", "ordrec.h5", "batch.csv", "-o", "other.h5")
    assert mode("other.h5") == 0o600


@pytest.mark.slow
def test_two_updates_of_one_file_are_both_kept():
    Path("link.h5").symlink_to("ordrec.h5")
    processes = []
    with locked(Path("ordrec.h5")):  # so that both have started before either can finish
        for user, name in (("one", "ordrec.h5"), ("two", "link.h5")):
            Path(f"{user}.csv").write_text(f"user,item,rating\n{user},oak,1\n")
            processes.append(start(f"update {name} {user}.csv --data data.h5 -o {name}"))
        for process in processes:
            assert "Waiting for another command" in process.stderr.readline()
    assert [ending(process)[0] for process in processes] == [0, 0]
    assert {"one", "two"} <= set(ordrec_cli.load("ordrec.h5").trained.users.ids)
    assert not list(Path().glob(".*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "path"),
    [
        (f"{TRAIN} data.h5", "model.h5"),
        (f"{TUNE} data.h5", "tuned.yaml"),
        (f"{REPRODUCE} --out .", "results.json"),
    ],
)
def test_a_second_writer_waits_and_can_be_ended(command, path):
    with locked(Path(path)):
        before, process = everything(), start(command)
        assert "Waiting for another command" in process.stderr.readline()
        process.terminate()
        assert ending(process) == (-signal.SIGTERM, "")
        assert everything() == before


STUCK = "hashlib.pbkdf2_hmac('sha256', b'', b'', 2**30)"  # a call that never looks for signals


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "work", "status"),
    [("SIGINT", STUCK, 1), ("SIGTERM", STUCK, 143), ("SIGHUP", "time.sleep(60)", -1)],
)
def test_a_signal_deep_in_a_library_leaves_nothing(name, work, status):
    first = f"""
import hashlib, threading, time
from ordrec_cli.cli import interrupt
interrupt.SECONDS_TO_TIDY_UP = {0.1 if work == STUCK else 60}
signal.signal(signal.SIGHUP, signal.SIG_DFL)
def fsync(_):
    threading.Timer(0.1, os.kill, (os.getpid(), signal.{name})).start()
    assert os.listdir("temp")
    {work}
from ordrec_cli.io.writers import output
def write(*_):
    with output.scratch_folder():
        fsync(0)
output._write_parquet = write
"""
    before = everything()
    assert ending(start("predict ordrec.h5 pairs.csv -o a/b/o.parquet", first))[0] == status
    assert everything() == before


@pytest.mark.slow
def test_a_hangup_that_is_ignored_stays_ignored():
    first = "signal.signal(1, signal.SIG_IGN)\nos.fsync = lambda _: signal.raise_signal(1)"
    assert ending(start("similar ordrec.h5 --all -o o.csv", first))[0] == 0


@pytest.mark.slow
def test_sigterm_ends_workers_and_removes_what_they_were_writing():
    Path("sitecustomize.py").write_text(
        "import os, time\nos.fsync = lambda _: (os.kill(os.getppid(), 15), time.sleep(600))"
    )
    first = """
from ordrec_cli.system import machine
machine.cores = lambda: 2
os.environ |= {"PYTHONPATH": ".", "PYTHONDONTWRITEBYTECODE": "1"}
"""
    before = everything()
    command = "tune data.h5 -o new/o.yaml --factors 2 --workers 2 --max-trials 1"
    assert ending(start(command, first)) == (-signal.SIGTERM, "")
    assert everything() == before


@pytest.mark.slow
def test_sigterm_while_python_saves_leaves_nothing():
    first = """
import ordrec_cli
os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)
ordrec_cli.load("ordrec.h5").save("new/o.h5")
"""
    before = everything()
    assert ending(start("", first))[0] == -signal.SIGTERM
    assert everything() == before


@pytest.mark.parametrize(
    "command",
    [
        f"{TUNE} ratings.csv -o new/o.yaml --dry-run",
        f"{REPRODUCE} --data ratings.csv --folds 2 --tune --dry-run",
    ],
)
def test_a_dry_run_writes_nothing(ordrec, command):
    before = everything()
    assert "Runs" in ordrec(*command.split()).stdout
    assert everything() == before


@pytest.mark.parametrize(
    "command",
    [
        "convert pairs.csv --columns rating=stars -o a/b/o.h5",
        "train ratings.csv --set use=x -o a/o.h5",
        "tune ordrec.h5 -o a/o.yaml",
        "predict ordrec.h5 pairs.csv -o a/o.pdf",
        "split ordrec.h5 --csv a/b",
        f"{REPRODUCE} --data ordrec.h5",
    ],
)
def test_a_refused_command_leaves_no_folder(ordrec, command):
    before = everything()
    ordrec.error(*command.split())
    assert everything() == before


@pytest.mark.slow
def test_calibrate_replaces_a_model_only_if_told_to(ordrec):
    shutil.copyfile("ordrec.h5", "model.h5")
    assert "-o model.h5" in ordrec.error("calibrate", "ratings.csv")
    ordrec("calibrate", "ratings.csv", "-o", "model.h5")
    assert "-o model.h5" in ordrec.error("train", "data.h5")


def test_tune_keeps_a_config_that_was_edited(ordrec):
    ordrec(*TUNE.split(), "data.h5")
    Path("tuned.yaml").write_text(Path("tuned.yaml").read_text() + "# my notes\n")
    assert "tuned.yaml exists" in ordrec.error(*TUNE.split(), "data.h5")


@pytest.mark.slow
def test_parts_replace_earlier_parts_but_never_a_source(ordrec):
    shutil.copyfile("ratings.csv", "train.csv")
    ordrec("convert", "train.csv", "-o", "own.h5")
    assert "train.csv exists" in ordrec.error("split", "own.h5", "--csv", ".")
    with pytest.raises(ordrec_cli.OrdrecError, match=r"train\.csv exists"):
        ordrec_cli.load_ratings("train.csv").to_csv(".")
    for seed in (1, 2):
        ordrec("split", "own.h5", "--csv", "parts", "--split", "random:0.2,0.2", "--seed", seed)
    ordrec("convert", "parts/train.csv", "-o", "again.h5")
    before = everything()
    assert "train.csv exists" in ordrec.error("split", "again.h5", "--csv", "parts")
    assert everything() == before
    Path("parts/.ordrec-parts").unlink()  # as release 0.2 left them
    ordrec("split", "own.h5", "--csv", "parts", "--split", "random:0.2,0.2", "--seed", 2)


@pytest.mark.slow
def test_a_tables_data_file_replaces_no_other_data(ordrec):
    ordrec("convert", "ratings.csv", "--seed", 5, "-o", "ratings.csv.data.h5")
    own = Path("ratings.csv.data.h5").read_bytes()
    noted = [ordrec.json(*TRAIN.split(), "ratings.csv", "-o", "a.h5")["data"] for _ in range(2)]
    figures = ordrec.json("eval", "a.h5")
    with Path("ratings.csv").open("a") as file:
        file.write("new,oak,0,1\n")
    noted.append(ordrec.json(*TRAIN.split(), "ratings.csv", "-o", "b.h5")["data"])
    assert noted[0] == noted[1] != noted[2]
    assert Path("ratings.csv.data.h5").read_bytes() == own
    assert ordrec.json("eval", "a.h5") == figures


@pytest.mark.slow
def test_reproduce_deletes_only_what_it_made(ordrec):
    command = (*REPRODUCE.split(), "--out", ".", "--set", "search.max_trials=1")
    ordrec(*command, "--tune", "--set", "by=[level]")
    trials = Path("trials.csv").read_text()
    ordrec(*command)
    assert not Path("trials.csv").exists()
    assert not Path("slices.csv").exists()
    Path("trials.csv").write_text(trials)  # the user's copy
    ordrec(*command)
    assert "trials.csv exists" in ordrec.error(*command, "--tune")
    assert Path("trials.csv").read_text() == trials


def test_a_report_shows_no_absolute_path(ordrec, monkeypatch):
    home = Path("secret-name").resolve()
    home.mkdir()
    Path("films.csv").write_text("item,genre\noak,a\nash,b\n")
    for name in ("ratings.csv", "films.csv", "mine.yaml"):
        shutil.copy(name, home)
    words = ["reproduce", f"{home}/mine.yaml", "--workers", "1", "--out", f"{home}/out"]
    words += ["--set", f"data.path={home}/ratings.csv", "--set", "data.items=films.csv"]
    monkeypatch.setattr(sys, "argv", ["ordrec", *words])
    monkeypatch.chdir("temp")
    ordrec(*words)
    for name in REPORT.split():
        assert "secret-name" not in (home / "out" / name).read_text(), name
    assert ".../mine.yaml" in json.loads((home / "out/manifest.json").read_text())["command"]


@pytest.mark.slow
def test_python_never_saves_over_another_writers_update():
    def updated(model, user):
        return model.update({"user": [user], "item": ["oak"], "rating": [1]}, data="data.h5")

    Path("ordrec.h5").chmod(0o600)
    model = ordrec_cli.load("ordrec.h5")
    for user in ("one", "two"):  # its own saves are no conflict
        (model := updated(model, user)).save("ordrec.h5")
    Path("batch.csv").write_text("user,item,rating\nthree,oak,1\n")
    assert ending(start("update ordrec.h5 batch.csv --data data.h5 -o ordrec.h5"))[0] == 0
    with pytest.raises(ordrec_cli.OrdrecError, match="changed since it was loaded"):
        updated(model, "four").save("ordrec.h5")
    assert {"one", "two", "three"} <= set(ordrec_cli.load("ordrec.h5").trained.users.ids)
    model.save("copy.h5")
    assert mode("copy.h5") == 0o600


def test_a_data_file_holds_no_absolute_path(ordrec):
    ordrec("convert", Path("ratings.csv").resolve(), "-o", "o.h5")
    assert os.fsencode(Path.cwd()) not in Path("o.h5").read_bytes()


@pytest.mark.parametrize(
    ("kind", "path"), [("data", "ratings.csv"), ("model", "ratings.csv"), ("model", "own.h5")]
)
def test_python_never_saves_over_what_it_was_made_from(kind, path):
    data = ordrec_cli.load_ratings("ratings.csv")
    data.save("own.h5")
    made = data if kind == "data" else ordrec_cli.fit("own.h5", "biases", threads=1)
    before = everything()
    with pytest.raises(ordrec_cli.OrdrecError, match="also an input"):
        made.save(path)
    assert everything() == before


def fitted(data, **options):
    return ordrec_cli.fit(data, "biases", threads=1, choice="popularity", **options)


def from_stream(path):
    with Path(path).open("rb") as stream:
        return ordrec_cli.load_ratings(stream)


MAKERS = {
    "table": ("ratings.csv", ordrec_cli.load_ratings),
    "stream": ("ratings.csv", from_stream),
    "side table": ("users.csv", lambda path: ordrec_cli.load_ratings("ratings.csv", users=path)),
    "fit": ("ratings.csv", fitted),
    "split": ("data.h5", lambda path: fitted(ordrec_cli.load_ratings(path).split("none"))),
    "update": ("batch.csv", lambda path: fitted("data.h5").update(path)),
    "update's users": ("users.csv", lambda path: fitted("data.h5").update("batch.csv", users=path)),
    "fold_in": ("batch.csv", lambda path: fitted("data.h5").fold_in(path)),
    "with_users": ("users.csv", lambda path: fitted("data.h5").with_users(path)),
    "calibrate": ("scores.csv", lambda path: ordrec_cli.calibrate(path).forget("1")),
}


@pytest.mark.parametrize("name", MAKERS)
def test_python_keeps_an_input_and_its_privacy(name):
    Path("users.csv").write_text("user,age\nann,3\n")
    Path("batch.csv").write_text("user,item,rating\nann,oak,1\n")
    rows = (f"{n % 4},{n},{n % 3 + n % 7 / 4},{1 + n % 3}\n" for n in range(120))
    Path("scores.csv").write_text("user,item,score,rating\n" + "".join(rows))
    path, make = MAKERS[name]
    if name == "side table":
        Path(path).write_text(f"user,age\n{ordrec_cli.load_ratings('ratings.csv').users.ids[0]},3")
    make(path).save("open.h5")
    Path(path).chmod(0o600)
    (made := make(path)).save("closed.h5")
    assert (mode("open.h5"), mode("closed.h5")) == (0o644, 0o600)
    Path("link").symlink_to(path)
    before = everything()
    for output in (path, "link"):
        with pytest.raises(ordrec_cli.OrdrecError, match="also an input"):
            made.save(output)
    assert everything() == before


@pytest.mark.slow
def test_python_keeps_the_privacy_of_a_loaded_file_and_may_replace_it():
    ordrec_cli.calibrate([(n % 4, n, n % 3 + n % 7 / 4, 1 + n % 3) for n in range(99)]).save("c.h5")
    for path, load in (("c.h5", ordrec_cli.load_calibrator), ("data.h5", ordrec_cli.load_ratings)):
        Path(path).chmod(0o600)
        for output in (f"new-{path}", path, path):
            load(path).forget("1").save(output)
            assert mode(output) == 0o600
    assert {mode(part) for part in ordrec_cli.load_ratings("data.h5").to_csv("parts")} == {0o600}
