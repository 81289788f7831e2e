"""The public API looks tidy, and its docstrings' examples run."""

import doctest
import inspect

import pytest

import ordrec_cli

PUBLIC = [getattr(ordrec_cli, name) for name in ordrec_cli.__all__]


def test_dir_lists_the_public_names():
    assert set(dir(ordrec_cli)) == {*ordrec_cli.__all__, "__version__"}


def test_objects_have_a_short_repr(data_file):
    data = ordrec_cli.load_ratings(data_file)
    runs = []
    model = ordrec_cli.fit(data, factors=2, max_epochs=2, observe=runs.append)
    for thing in (data, data.users, data.train, data.scale, model, model.trained, runs[-1]):
        assert len(repr(thing)) < 250


@pytest.mark.parametrize("thing", PUBLIC, ids=ordrec_cli.__all__)
def test_docstring_examples_run(ordrec, table, thing):
    assert inspect.getdoc(thing)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(thing, globs={"ordrec_cli": ordrec_cli}):
        assert not runner.run(test).failed
