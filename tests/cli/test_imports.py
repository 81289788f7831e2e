"""A command imports no slow library that it does not use."""

import subprocess
import sys

import pytest

from ordrec_cli import fit

SLOW = {
    *("asyncio", "duckdb", "h5py", "joblib", "matplotlib", "numpy", "pandas", "pyarrow"),
    *("pydantic", "rich", "scipy", "sklearn", "sqlalchemy", "yaml"),
}
FOR_ANY_FILE = {"h5py", "numpy", "pydantic"}
RUN = """
import sys
from ordrec_cli.cli import main
main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""


@pytest.mark.parametrize(
    ("command", "needed"),
    [
        ("--help", set()),
        ("convert ratings.csv -o new.h5", {*FOR_ANY_FILE, "pyarrow"}),
        ("train ratings.csv --choice none --epochs 2", {*FOR_ANY_FILE, "pyarrow"}),
        ("train data.h5 --choice none --epochs 2", FOR_ANY_FILE),
        ("info blend.h5", {*FOR_ANY_FILE, "yaml"}),
        ("recommend blend.h5 --user u1", FOR_ANY_FILE),
        ("predict blend.h5 ratings.csv", {*FOR_ANY_FILE, "pyarrow"}),
    ],
)
def test_only_what_is_needed(data, data_file, table, command, needed):
    if "blend.h5" in command:
        fit(data, epochs=1, factors=2).save(table.with_name("blend.h5"))
    words = [sys.executable, "-c", RUN, *command.split()]
    output = subprocess.check_output(words, text=True, cwd=table.parent)
    assert SLOW.intersection(output.splitlines()[-1].split()) == needed
