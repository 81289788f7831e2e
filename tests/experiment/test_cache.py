"""Which changes to the code make the run cache's entries stale."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ordrec_cli import _kernels
from ordrec_cli._kernels import fields, scanner
from ordrec_cli.experiment import cache


@pytest.fixture
def package(tmp_path):
    """A copy of the package, to change."""
    return shutil.copytree(cache.PACKAGE, tmp_path / "copy" / "ordrec_cli")


def change(path):
    with path.open("ab") as file:
        file.write(b"# changed\n")


@pytest.mark.slow
def test_changed_code_runs_again_and_leaves_the_earlier_entries(package, data_file, tmp_path):
    def entries_after_tuning():
        words = f"-m ordrec_cli tune {data_file.name} --max-trials 1 --factors 2 --workers 1"
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        subprocess.run([sys.executable, *words.split()], cwd=tmp_path, env=environment, check=True)
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob(".ordrec-cache/*")}

    (first,) = entries_after_tuning()
    checkpoint = first.with_suffix(".checkpoint.h5")
    checkpoint.write_text("This would be refused and removed if it were read.")
    before = {path: path.stat().st_mtime_ns for path in (first, checkpoint)}
    change(package / "report" / "table.py")
    change(package / "cli" / "tune.py")
    assert entries_after_tuning() == before
    change(package / "data" / "ratings.py")
    after = entries_after_tuning()
    assert after.items() > before.items()
    assert len(after) == 3


@pytest.fixture
def versions():
    """The versions of a run and of a conversion, as a new process would find them."""

    def forget():
        cache.run_version.cache_clear()
        cache._shared_version.cache_clear()

    yield lambda: forget() or (cache.run_version("ordrec"), cache.conversion_version())
    forget()


@pytest.mark.slow
def test_every_folder_counts_but_those_that_only_present(package, versions, monkeypatch):
    before = versions()
    monkeypatch.setattr(cache, "PACKAGE", package)
    assert versions() == before  # wherever it is installed
    (package / "added").mkdir()
    for folder in {path.parent for path in package.rglob("*.py")} | {package / "added"}:
        change(folder / "module.py")
        after = versions()
        stale = folder.relative_to(package).parts[:1] not in [("cli",), ("report",), ("configs",)]
        assert (after[0] != before[0], after[1] != before[1]) == (stale, stale), folder
        before = after


@pytest.mark.parametrize("reader", [scanner, fields])
def test_the_compiled_code_counts(package, versions, monkeypatch, reader):
    monkeypatch.setattr(cache, "PACKAGE", package)
    run, conversion = versions()
    change(package / "_kernels" / Path(reader.__file__).name)
    assert versions()[0] == run
    assert versions()[1] != conversion
    monkeypatch.setattr(_kernels.active, "SOURCE_HASH", 0)
    assert versions()[0] != run


@pytest.mark.parametrize("library", ["numpy", "scipy", "scikit-learn", "pyarrow"])
def test_a_numeric_library_counts(versions, tmp_path, monkeypatch, library):
    before = versions()
    folder = tmp_path / f"{library.replace('-', '_')}-99.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Name: {library}\nVersion: 99\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert not set(versions()) & set(before)


@pytest.mark.parametrize(
    ("module", "changed"),
    [("alone", "alone.py"), ("several.model", "several/deep/helper.py")],
)
def test_an_outside_models_own_code_counts(versions, tmp_path, monkeypatch, module, changed):
    (tmp_path / changed).parent.mkdir(parents=True, exist_ok=True)
    source = tmp_path / f"{module.replace('.', '/')}.py"
    source.write_text("from ordrec_cli.models.sgd.ordrec import OrdRec\nclass Toy(OrdRec): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cache, "model_class", lambda name: importlib.import_module(module).Toy)
    before = versions()[0]
    assert versions()[0] == before
    change(tmp_path / changed)
    assert versions()[0] != before


def test_an_outside_rankers_own_code_counts(versions, tmp_path, monkeypatch):
    source = tmp_path / "toy_ranker.py"
    source.write_text("from ordrec_cli.rankers import Ranker\nclass Toy(Ranker): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cache, "ranker_class", lambda _: importlib.import_module("toy_ranker").Toy)
    without, before = versions()[0], cache.run_version("ordrec", "toy")
    change(source)
    assert versions()[0] == without
    assert cache.run_version("ordrec", "toy") != before
