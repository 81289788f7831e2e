"""A flipped bit in a format 2 file is refused, or else changes nothing that is read."""

import pickle
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from ordrec_cli.errors import OrdrecError
from ordrec_cli.store.calibration import load_calibration
from ordrec_cli.store.data import load_data
from ordrec_cli.store.model import load_model

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-2"


def contents(path, name):
    """Everything that loading gives, as bytes."""
    if name == "data":
        return pickle.dumps(replace(load_data(path), source=None))
    if name == "calibration":
        return pickle.dumps(load_calibration(path))
    trained = load_model(path)
    return pickle.dumps(
        (
            replace(trained, model=None, source=None, data_paths=()),
            trained.model.settings,
            trained.model.stored,
        )
    )


def refusals(name, bits, path):
    whole = (FIXTURES / f"{name}.h5").read_bytes()
    expected, refused = contents(FIXTURES / f"{name}.h5", name), 0
    for bit in bits:
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        try:
            assert contents(path, name) == expected, bit
        except OrdrecError as error:
            assert "damaged" in str(error) or "not HDF5" in str(error), bit
            refused += 1
    return refused


@pytest.mark.slow
@pytest.mark.parametrize("name", ["data", "ordrec", "calibration"])
def test_no_flipped_bit_goes_unseen(tmp_path, name):
    size = (FIXTURES / f"{name}.h5").stat().st_size
    bits = np.random.default_rng(0).integers(8 * size, size=40).tolist()
    assert refusals(name, bits, tmp_path / "bad.h5") > 0


def test_the_heap_that_has_no_checksum_is_never_read(tmp_path):
    start = (FIXTURES / "calibration.h5").read_bytes().index(b"GCOL")
    bits = range(8 * start, 8 * (start + 72), 17)
    assert refusals("calibration", bits, tmp_path / "bad.h5") == 0


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.h5")), ids=lambda path: path.stem)
def test_every_array_has_a_checksum(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        arrays = [file[name] for name in names if isinstance(file[name], h5py.Dataset)]
        assert [array.name for array in arrays if array.size and not array.fletcher32] == []
