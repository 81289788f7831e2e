"""A damaged or foreign file gets a message, and reaches nothing outside itself."""

import io
import json
import shutil
import tarfile
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest

from ordrec_cli import api
from ordrec_cli.errors import OrdrecError
from ordrec_cli.models import MODELS
from ordrec_cli.store.calibration import load_calibration
from ordrec_cli.store.data import load_data
from ordrec_cli.store.model import load_model

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
FORMAT_1_MODELS = [name for name in MODELS if (FIXTURES / f"{name}.h5").exists()]
LOADERS = {"data": load_data, "calibration": load_calibration} | dict.fromkeys(
    FORMAT_1_MODELS, load_model
)

pytestmark = pytest.mark.usefixtures("ordrec")  # for its empty folder


@contextmanager
def editing(name):
    shutil.copyfile(FIXTURES / f"{name}.h5", "bad.h5")
    with h5py.File("bad.h5", "r+") as file:
        yield file


def assert_refused(name, cause="damaged"):
    with pytest.raises(OrdrecError, match=cause):
        LOADERS[name](Path("bad.h5"))


def arrays_of(name):
    with h5py.File(FIXTURES / f"{name}.h5") as file:
        keys = []
        file.visit(keys.append)
        return {key: file[key][()] for key in keys if isinstance(file[key], h5py.Dataset)}


def spoiled(key, array):
    yield array[:-1]
    yield array[None]
    if array.dtype == object:
        yield np.arange(len(array))
        yield np.repeat(array[:1], len(array))
        return
    yield array.astype(np.float16)
    if array.dtype.kind != "f":
        values = [-1, 10**9] if array.dtype.kind == "i" else [200]
    elif key.endswith(("score_map", "penalties")):
        values = [np.nan, 1e300]
    else:
        values = [np.nan, 1e30]
    for value in values:
        changed = array.copy()
        changed.flat[-1] = value
        yield changed


@pytest.mark.slow
@pytest.mark.parametrize("name", LOADERS)
def test_every_array_is_checked(name):
    for key, array in arrays_of(name).items():
        shared = name in MODELS and name != "ordrec" and not key.startswith("parameters/")
        if shared or not len(array):
            continue
        # A scale may have no values.
        for wrong in [*spoiled(key, array), *[None] * (key != "scale/values")]:
            with editing(name) as file:
                del file[key]
                if wrong is not None:
                    file[key] = wrong
            assert_refused(name)


@pytest.mark.parametrize("name", ["data", "ordrec", "calibration"])
def test_cut_newer_and_foreign_files(ordrec, name):
    whole = (FIXTURES / f"{name}.h5").read_bytes()
    for size in (0, 8, 500, len(whole) // 2, len(whole) - 1):
        Path("bad.h5").write_bytes(whole[:size])
        assert "bad.h5" in ordrec.error("info", "bad.h5")
    for version, cause in [(4, "Upgrade"), (0, "damaged"), (np.inf, "damaged"), ("x", "damaged")]:
        with editing(name) as file:
            file.attrs["format_version"] = version
        assert cause in ordrec.error("info", "bad.h5")
    with editing(name) as file:
        del file.attrs["kind"]
    assert "did not write" in ordrec.error("info", "bad.h5")


@pytest.mark.parametrize(
    ("name", "attribute", "change"),
    [
        *((name, "settings", {"factors": 3}) for name in FORMAT_1_MODELS),
        ("ordrec", "settings", {"thresholds": "global"}),
        ("ordrec", "settings", {"thresholds": "sum"}),
        ("ordrec", "settings", {"model": "svdpp"}),
        ("ordrec", "settings", {"model": ["rbm"]}),
        ("ordrec", "history", {"fit_on": "all"}),
        ("ordrec", "history", {"epochs": 10**9}),
        ("bayes-ordrec", "settings", {"factors": 254, "samples": 10_000, "epochs": 100_000}),
    ],
)
def test_attributes_must_agree_with_the_arrays(name, attribute, change):
    with editing(name) as file:
        file.attrs[attribute] = json.dumps(json.loads(file.attrs[attribute]) | change)
    assert_refused(name)


@pytest.mark.parametrize("attribute", ["settings", "history", "origin"])
def test_attributes_must_be_json_objects(attribute):
    for text in ("", "[]", "null", "[" * 10_000):
        with editing("ordrec") as file:
            file.attrs[attribute] = text
        assert_refused("ordrec")


def test_a_broken_link_inside_the_file():
    content = bytearray((FIXTURES / "ordrec.h5").read_bytes())
    content[16051] ^= 0xFF
    content[16054] ^= 0xFF
    Path("bad.h5").write_bytes(content)
    assert_refused("ordrec")


def test_a_changed_rating_breaks_the_fingerprint():
    with editing("data") as file:
        file["test/levels"][0] ^= 1
    assert_refused("data", "fingerprint")


def test_unusual_but_sound_models_load():
    settings = {"stripes": 256, "batch_users": 65_536, "factors": 2000}
    small = api.load_ratings(FIXTURES / "data.h5")
    api.fit(small, epochs=1, threads=1, fit_on="all", **settings).save("wide.h5")
    api.load("wide.h5", 1).fold_in_user({"ash": 1}).save("folded.h5")
    assert api.load("folded.h5", 1).trained.users.ids == ["new"]


def test_the_wrong_file_or_data_is_named(ordrec, data_file):
    model = FIXTURES / "ordrec.h5"
    assert "made for?" in ordrec.error("eval", model, data_file)
    assert "not a model file" in ordrec.error("eval", data_file, model)
    assert "not a data file" in ordrec.error("train", model)
    assert "not a model file" in ordrec.error("recommend", FIXTURES / "calibration.h5", "--all")


@pytest.mark.parametrize("way", ["link", "external", "virtual", "unwritten"])
def test_an_array_must_lie_in_the_file(way):
    other, key = shutil.copy(FIXTURES / "ordrec.h5", "other.h5"), "parameters/item_bias"
    with editing("ordrec") as file:
        del file[key]
        if way == "link":
            file[key] = h5py.ExternalLink(other, key)
        elif way == "external":
            file.create_dataset(key, (8,), "f4", external=[(other, 0, 32)])
        elif way == "virtual":
            layout = h5py.VirtualLayout((8,), "f4")
            layout[:] = h5py.VirtualSource(other, key, (8,))
            file.create_virtual_dataset(key, layout)
        else:
            file.create_dataset(key, (10**12,), "f4", chunks=(8,))
    assert_refused("ordrec", "a link|another file|larger than")


@pytest.mark.parametrize(
    "value", ["!!python/object/apply:os.mkdir [ran]", "!!float x", "!!timestamp x", "!!int ''"]
)
def test_yaml_tags_run_nothing(ordrec, value):
    Path("config.yaml").write_text(f"factors: {value}")
    assert "not valid YAML" in ordrec.error("reproduce", "config.yaml")
    assert not Path("ran").exists()


def test_an_archive_reads_and_writes_nothing_outside(ordrec, tmp_path):
    outside = tmp_path / "mv_0000001.txt"
    outside.write_text("1:\n7,3,2005-01-01\n")
    text = b"2:\n8,3,2005-01-01\n9,4,2005-01-01\n"
    Path("inner").mkdir()
    with tarfile.open("inner/dump.tar", "w") as archive:
        link, climber = tarfile.TarInfo(outside.name), tarfile.TarInfo("../mv_0000002.txt")
        link.type, link.linkname, climber.size = tarfile.SYMTYPE, str(outside), len(text)
        archive.addfile(link)
        archive.addfile(climber, io.BytesIO(text))
    ordrec("convert", "inner/dump.tar", "-o", "data.h5", "--split", "none")
    assert load_data(Path("data.h5")).items.ids == ["2"]
    assert not list(tmp_path.rglob("mv_0000002.txt"))
