"""Where an experiment's data comes from, and when the paper's figures may stand beside it."""

import hashlib
import json
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from check_simulated import check

from ordrec_cli.experiment import config, datasets, published

pytestmark = pytest.mark.usefixtures("no_figures")
QUICK = ("--models", "ordrec", "--factors", 2, "--workers", 1)
NO_TRAINING = ("--write-parts", "parts")


def reported(folder):
    (results,) = json.loads(Path(folder, "results.json").read_text())["experiments"].values()
    return results


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address of a folder that is served on loopback, the folder, and the paths asked for."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "downloads")
    folder, asked = tmp_path / "served", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", folder, asked
        http.shutdown()


def movielens_zip(path, member, separator, header=""):
    rows = [
        (user, item, 1 + user * item % 5, 978300760) for user in range(20) for item in range(15)
    ]
    with zipfile.ZipFile(path, "w") as archive:
        lines = "".join(separator.join(map(str, row)) + "\n" for row in rows)
        archive.writestr(member, header + lines)
        archive.writestr("ml/README", "Not ratings.")
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("movielens-100k", ("ml-100k/u.data", "\t")),
        ("movielens-1m", ("ml-1m/ratings.dat", "::")),
        ("movielens-10m", ("ml-10M100K/ratings.dat", "::")),
        ("movielens-20m", ("ml-20m/ratings.csv", ",", "userId,movieId,rating,timestamp\n")),
    ],
)
def test_movielens_is_downloaded_once_or_given(ordrec, server, name, layout):
    address, folder, asked = server
    checksum = movielens_zip(folder / "ml.zip", *layout)
    download = f"data.download={{url: '{address}/ml.zip', hash: '{checksum}'}}"
    for _ in range(2):
        ordrec("reproduce", name, "--set", download, *QUICK)
    assert asked == ["/ml.zip"]
    first = reported(f"out/{name}")["statistics"]
    assert (first["users"], first["items"], sum(first["ratings"].values())) == (20, 15, 300)
    zipfile.ZipFile(folder / "ml.zip").extractall("unpacked")
    for source in (folder / "ml.zip", "unpacked", Path("unpacked", layout[0])):
        ordrec("reproduce", name, "--set", download, "--data", source, *QUICK)
        assert reported(f"out/{name}")["statistics"]["fingerprint"] == first["fingerprint"]
    assert asked == ["/ml.zip"]


@pytest.mark.parametrize(("file", "cause"), [("ml.zip", "checksum"), ("gone", "Cannot download")])
def test_a_bad_download_is_named_and_not_kept(ordrec, server, file, cause):
    address, folder, _ = server
    movielens_zip(folder / "ml.zip", "u.data", "\t")
    message = ordrec.error(
        "reproduce", "movielens-100k", "--set", f"data.download.url={address}/{file}"
    )
    assert cause in message
    assert "--data" in message
    assert not list(Path("downloads").glob("*"))


@pytest.mark.parametrize("name", sorted(config.shipped().keys() - {"study", "log", "coat"}))
def test_every_shipped_config_loads(name):
    experiment = config.load_experiment(config.find_config(name))
    assert {"svdpp", "rbm", "multimf", "ordrec"} <= set(experiment.rows)


@pytest.mark.parametrize(
    ("name", "place"), [("netflix", "Kaggle"), ("ymusic1", "Webscope"), ("paper", "NAME=PATH")]
)
def test_without_data_it_says_what_to_get(ordrec, name, place):
    message = ordrec.error("reproduce", name)
    assert place in message
    assert "ordrec simulate" in message
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_dump_is_converted_once_until_it_changes(ordrec):
    command = ("reproduce", "netflix", "--data", "run/raw", "--out", "run", *QUICK)
    for seed in (0, 1):
        ordrec("simulate", "netflix", "-o", "run/raw", "--scale", 0.0001, "--seed", seed)
        assert "Converting" in ordrec(*command).stderr
        assert "Reusing" in ordrec(*command).stderr
        check(Path("run"))


@pytest.mark.slow
def test_paper_prints_the_tables_of_the_data_it_is_given(ordrec):
    for name in ("netflix", "ymusic2"):
        ordrec("simulate", name, "-o", name, "--scale", 0.0001)
    given = ("--data", "ymusic2=ymusic2", "--data", "netflix=netflix")
    printed = ordrec("reproduce", "paper", *given, *QUICK).stdout
    titles = [line for line in printed.splitlines() if line.startswith("Table ")]
    assert list(dict.fromkeys(title[6] for title in titles)) == list("12456")
    assert all("SIMULATED" in title for title in titles)
    assert "--tune" in printed
    assert "differs from the paper's: the ratings are simulated" in " ".join(printed.split())


@pytest.fixture
def as_published(data, monkeypatch):
    """Pretend that the paper's Table 1 describes `data`."""
    size = {"users": len(data.users), "items": len(data.items)}
    size |= {name: len(split) for name, split in data.splits.items()}
    for name in ("netflix", "ymusic2"):
        monkeypatch.setitem(published.figures()[name], "size", size | {"ordered_test_pairs": 1})
    return size


@pytest.mark.slow
def test_published_figures_need_the_papers_counts_and_protocol(ordrec, data_file, as_published):
    command = ("reproduce", "netflix", "--data", data_file, *QUICK, "--factors", 50)
    assert "0.8894" in ordrec(*command).stdout
    printed = " ".join(ordrec(*command, "--set", "fit_on=train").stdout.split())
    assert "0.8894" not in printed
    assert "fitted on train" in printed
    published.figures()["netflix"]["size"]["users"] = 121
    printed = " ".join(ordrec(*command).stdout.split())
    assert "0.8894" not in printed
    assert "120 users, not 121" in printed


@pytest.mark.slow
def test_half_of_ymusic2_stands_in_for_ymusic1(ordrec, data_file, as_published):
    assert "STAND-IN" in ordrec("reproduce", "ymusic1", "--data", data_file, *QUICK).stdout
    assert reported("out/ymusic1")["statistics"]["users"] == 60


def test_a_data_file_to_halve_is_read_once(ordrec, data_file, as_published, monkeypatch):
    read, load = [], datasets.load_data
    monkeypatch.setattr(
        datasets, "load_data", lambda path, **how: read.append(path) or load(path, **how)
    )
    for _ in range(2):  # the second time, only the stored half is read
        ordrec("reproduce", "ymusic1", "--data", data_file, *NO_TRAINING, *QUICK)
    assert read == [data_file, *Path("out").resolve().rglob("*.data.h5")]


@pytest.mark.slow
def test_held_out_pairs_change_the_result_and_are_reported(ordrec, data_file):
    command = ("reproduce", "netflix", "--data", data_file, *QUICK)
    assert "R(u)" not in ordrec(*command).stdout
    before = reported("out/netflix")["cells"][0]["metrics"]["rmse"]["value"]
    assert "R(u)" in ordrec(*command, "--set", "held_out_pairs=true").stdout
    assert reported("out/netflix")["cells"][0]["metrics"]["rmse"]["value"] != before


@pytest.mark.slow
def test_a_split_that_is_asked_of_a_data_file_takes_effect(ordrec, data, data_file):
    def tested(name, *words):
        ordrec("reproduce", name, *words, "--out", "out", *QUICK)
        return reported("out")["statistics"]["ratings"]["test"]

    wanted = ordrec.json("split", data_file, "--split", "random:0.1,0.2", "-o", "again.h5")
    wanted = wanted["ratings"]["test"]
    assert tested("jester", "--data", data_file) == len(data.test) != wanted
    assert tested("jester", "--data", data_file, "--set", "data.split=random:0.1,0.2") == wanted
    Path("own.yaml").write_text("data: {path: data.h5, split: 'random:0.1,0.2'}")
    assert tested("own.yaml") == wanted
    assert tested("own.yaml", "--set", "data.min_ratings=[1,62]") < wanted


@pytest.mark.parametrize("key", ["step=2", "columns=user=1", "min_ratings=[2,2]", "seed=3"])
def test_other_data_keys_are_refused_for_a_data_file(ordrec, data_file, key):
    message = ordrec.error(
        "reproduce", "netflix", "--data", data_file, "--set", f"data.{key}", *QUICK
    )
    assert "already converted" in message
    assert f"data.{key.partition('=')[0]}" in message


@pytest.mark.slow
def test_a_change_behind_links_is_seen(ordrec):
    Path("outer").mkdir()
    Path("outer/inner").symlink_to("../raw")
    Path("outer/loop").symlink_to(".")
    Path("link").symlink_to("outer")
    command = ("reproduce", "netflix", "--data", "link", *NO_TRAINING, *QUICK)
    Path("outer/notes.md").write_text("Ratings are in the linked folder.")
    for seed in (0, 1):
        ordrec("simulate", "netflix", "-o", "raw", "--scale", 0.0001, "--seed", seed)
        assert "Converting" in ordrec(*command).stderr
    assert "Reusing" in ordrec(*command).stderr


@pytest.mark.slow
def test_a_damaged_conversion_is_made_again(ordrec, table):
    command = ("reproduce", "jester", "--data", table, *NO_TRAINING, *QUICK)
    ordrec(*command)
    (kept,) = Path("out").rglob("*.data.h5")
    for damaged in (kept.read_bytes()[:3000], b""):
        kept.write_bytes(damaged)
        assert "Converting" in ordrec(*command).stderr
    assert "Reusing" in ordrec(*command).stderr
