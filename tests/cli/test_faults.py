"""Interruptions, full disks, outputs in the wrong place, shared files, and limits."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ordrec_cli.experiment.checkpoints import Checkpoint
from ordrec_cli.models import resolve_settings
from ordrec_cli.store import hdf5
from ordrec_cli.training.fitting import fit_model

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
PATIENCE = 60  # seconds; only a command that hangs comes near it
ENDLESS = "--set patience=100000 --set max_epochs=100000"

posix = pytest.mark.skipif(os.name != "posix", reason="needs process groups and resource limits")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")


@pytest.fixture(autouse=True)
def files(ordrec):
    for name in ("data.h5", "ordrec.h5", "ratings.csv", "pairs.csv"):
        shutil.copyfile(FIXTURES / name, name)
    Path("earlier.h5").write_text("earlier")


def start(command, first=""):
    """Run a command as a terminal would, after the Python statements `first`."""
    code = (
        "import os, resource, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # background jobs ignore it
        f"{first}\nfrom ordrec_cli.cli import main\nmain()"
    )
    return subprocess.Popen(
        [sys.executable, "-c", code, *command.split()],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )


def ending(process):
    """The status and the messages, once every process that shares standard error has ended."""
    try:
        messages = process.communicate(timeout=PATIENCE)[1]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert "Traceback" not in messages, messages
    return process.returncode, messages.strip()


def assert_aborted(process):
    status, messages = ending(process)
    assert status == 1
    assert messages.endswith("Aborted!"), messages
    assert Path("earlier.h5").read_text() == "earlier"


@pytest.mark.slow
@posix
def test_ctrl_c_ends_training():
    process = start(f"train data.h5 -o earlier.h5 --threads 1 {ENDLESS}")
    assert "Epoch" in process.stderr.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert_aborted(process)


@pytest.mark.slow
@posix
def test_ctrl_c_ends_workers_that_are_still_starting():
    first = """
import time
from ordrec_cli.system import machine
from ordrec_cli.experiment import executors
machine.cores = lambda: 2
def interrupt(futures):
    time.sleep(0.2)
    os.killpg(0, signal.SIGINT)
    time.sleep(9)
executors.as_completed = interrupt
close = executors.LocalProcesses.close
executors.LocalProcesses.close = lambda self: (time.sleep(0.3), close(self))
"""
    assert_aborted(start(f"tune data.h5 -o earlier.h5 --workers 2 {ENDLESS}", first))


@pytest.mark.slow
@posix
@pytest.mark.parametrize(
    "work",
    [
        "hashlib.pbkdf2_hmac('sha256', b'', b'', 2**30)",
        "try: time.sleep(9)\n    except KeyboardInterrupt: raise ImportError",
    ],
    ids=["in a call that never checks", "renamed by a library"],
)
def test_ctrl_c_ends_a_conversion(work):
    first = f"""
import hashlib, threading, time
from ordrec_cli.io import conversion
def convert(*arguments):
    threading.Timer(0.3, os.killpg, (0, signal.SIGINT)).start()
    {work}
conversion.convert = convert
"""
    assert_aborted(start("convert ratings.csv -o earlier.h5", first))


@pytest.mark.slow
@posix
def test_a_kill_while_saving_keeps_the_earlier_file():
    first = "os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL)"
    process = start("train data.h5 -o earlier.h5 --epochs 1 --threads 1", first)
    assert ending(process)[0] == -signal.SIGKILL
    assert Path("earlier.h5").read_text() == "earlier"


@pytest.mark.slow
@posix
@pytest.mark.parametrize(
    ("command", "room"),
    [
        ("train data.h5 --epochs 1 --threads 1", 3000),
        ("train data.h5 --epochs 1 --threads 1", 20_000),
        ("convert ratings.csv", 5000),
        ("predict ordrec.h5 ratings.csv", 3000),
    ],
)
def test_a_full_disk_keeps_the_earlier_file(command, room):
    first = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    earlier = Path("earlier.h5").rename("earlier")  # with no suffix, which suits every command
    status, messages = ending(start(f"{command} -o earlier", first))
    assert status == 1
    assert messages.endswith("Cannot write earlier: File too large."), messages
    assert earlier.read_text() == "earlier"
    assert not list(Path().glob(".*.partial"))


# Each command, without the name of its output, and its inputs
WRITERS = {
    "convert ratings.csv --test pairs.csv -o": ["ratings.csv", "pairs.csv"],
    "train data.h5 --config config.yaml -o": ["data.h5", "config.yaml"],
    "tune data.h5 --grid config.yaml -o": ["data.h5", "config.yaml"],
    "predict ordrec.h5 pairs.csv -o": ["ordrec.h5", "pairs.csv"],
    "recommend ordrec.h5 --ratings ratings.csv -o": ["ordrec.h5", "ratings.csv"],
    "calibrate ratings.csv -o": ["ratings.csv"],
    "convert dump -o": ["dump/probe.txt"],
}


@pytest.fixture
def more_inputs():
    Path("config.yaml").touch()
    Path("dump").mkdir()
    Path("dump/probe.txt").touch()


@posix
@pytest.mark.parametrize("command", WRITERS)
def test_an_output_never_replaces_an_input(ordrec, more_inputs, command):
    for number, name in enumerate(WRITERS[command]):
        Path(f"soft{number}").symlink_to(name)
        os.link(name, f"hard{number}")
        for output in (
            name,
            f"dump/../{name}",
            f"new{number}/../{name}",
            f"soft{number}",
            f"hard{number}",
        ):
            assert "also an input" in ordrec.error(*command.split(), output)


def test_a_report_never_replaces_its_data(ordrec, more_inputs):
    shutil.copyfile("ratings.csv", "report.html")
    words = "reproduce config.yaml --data report.html --out ."
    assert "also an input" in ordrec.error(*words.split())


@pytest.mark.parametrize(
    "command", [*WRITERS, "reproduce config.yaml --data data.h5 --out", "simulate netflix -o"]
)
def test_an_unwritable_output_is_found_first(ordrec, more_inputs, command):
    assert ordrec.error(*command.split(), "earlier.h5/out").startswith("Error: Cannot write")


@pytest.mark.slow
@posix
def test_two_commands_share_a_data_file_and_a_run_cache():
    first = "from ordrec_cli.experiment import checkpoints\ncheckpoints.SECONDS_BETWEEN_SAVES = 0"
    options = "--workers 1 --threads 1 --max-trials 6 --set max_epochs=4"
    processes = [start(f"tune data.h5 -o {name}.yaml {options}", first) for name in "ab"]
    statuses, messages = zip(*map(ending, processes), strict=True)
    assert statuses == (0, 0), messages
    assert Path("a.yaml").read_text() == Path("b.yaml").read_text()


def test_a_checkpoint_may_vanish_as_it_is_opened(data, monkeypatch):
    checkpoint = Checkpoint(Path("earlier.h5"))
    monkeypatch.setattr(hdf5, "is_hdf5", lambda path: checkpoint.discard() or True)
    settings = resolve_settings({"factors": 2})
    assert fit_model(data, settings, epochs=2, observe=checkpoint).training.epochs == 2


def aliases(first, levels):
    later = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(levels))
    return f"a0: &a0 {first}\n" + "".join(later)


@pytest.mark.slow
@linux
def test_past_each_limit_the_refusal_needs_little_memory():
    header = "user,item,rating\n"
    texts = {
        "levels.csv": header + "".join(f"u,i{n},{n}\n" for n in range(102)),
        "huge.csv": header + "u,i,1\nu,j,1e300\n",
        "wide.csv": header + "".join(f"u{n},i{n},{n % 101}\n" for n in range(20_000)),
        "grid.yaml": f"grids: {{gaps: {{rate: {list(range(21))}}}}}",
        "values.yaml": aliases("x", 12),
        "characters.yaml": aliases("x" * 90_000, 5).replace("a5:", "factors:"),
        "line.csv": header,
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    os.truncate("line.csv", 4 * 10**9)  # sparse, so it takes no disk
    causes = {
        "convert levels.csv -o out.h5": "101 levels",
        "convert huge.csv -o out.h5": "within ±1e+18",
        "convert line.csv -o out.h5": "line.csv",
        "train data.h5 --factors 2001": "2000",
        "train data.h5 --model bayes-ordrec --factors 255": "254",
        "train data.h5 --epochs 100001": "100,000",
        "train data.h5 --threads 257": "256",
        "train data.h5 --set stripes=512": "256",
        "train data.h5 --set batch_users=65537": "65536",
        "train wide.csv --model multimf --factors 2000": "GB of memory",
        "tune data.h5 --grid grid.yaml": "at most 20",
        "tune data.h5 --max-trials 100001": "100000",
        "train data.h5 --config values.yaml": "100,000 values",
        "train data.h5 --config characters.yaml": "10,000,000 characters",
        "train data.h5 --config /dev/zero": "100,000 bytes",
    }
    # One process for all, since starting takes longer than refusing.
    first = f"""
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
from click.testing import CliRunner
from ordrec_cli import cli
from ordrec_cli.system import machine
machine.free_memory = lambda: 2 * 10**9
for command, cause in {causes!r}.items():
    result = CliRunner().invoke(cli.main, command.split(), catch_exceptions=False)
    assert result.exit_code and cause in result.stderr, (command, result.stderr)
"""
    assert ending(start("--help", first))[0] == 0
