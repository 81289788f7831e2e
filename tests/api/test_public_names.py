"""The public API looks tidy, and its docstrings' examples run."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import pytest

import ordrec_cli

PUBLIC = [getattr(ordrec_cli, name) for name in ordrec_cli.__all__]


def test_dir_lists_the_public_names():
    assert set(dir(ordrec_cli)) == {*ordrec_cli.__all__, "__version__"}


@pytest.mark.parametrize("name", ["Dataset", "Recommender", "Calibrator"])
def test_dir_of_an_object_lists_no_private_name(name):
    names = dir(object.__new__(getattr(ordrec_cli, name)))
    assert "save" in names
    assert not [name for name in names if name.startswith("_")]


@pytest.mark.slow
def test_no_message_below_the_command_line_spells_a_flag():
    package = Path(ordrec_cli.__file__).parent
    found = []
    for path in package.rglob("*.py"):
        if path.relative_to(package).parts[0] in ("cli", "report"):
            continue
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
        found += [(path.name, text) for text in texts if re.search(r"--[a-z]", str(text))]
    assert not found


def test_objects_have_a_short_repr(data_file):
    data = ordrec_cli.load_ratings(data_file)
    runs = []
    model = ordrec_cli.fit(data, factors=2, max_epochs=2, observe=runs.append)
    for thing in (data, data.users, data.train, data.scale, model, model.trained, runs[-1]):
        assert len(repr(thing)) < 250


@pytest.mark.slow
@pytest.mark.parametrize("thing", PUBLIC, ids=ordrec_cli.__all__)
def test_docstring_examples_run(ordrec, table, thing):
    assert inspect.getdoc(thing)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(thing, globs={"ordrec_cli": ordrec_cli}):
        assert not runner.run(test).failed
