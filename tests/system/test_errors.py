"""An OrdrecError is a ValueError, and keeps its message where other ValueErrors are caught."""

import pytest

import ordrec_cli
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.system.settings import check


def test_a_file_of_another_kind_is_not_called_damaged(data_file):
    with pytest.raises(ValueError, match="is a data file, not a model file") as caught:
        ordrec_cli.load(data_file)
    assert "damaged" not in str(caught.value)


def test_a_validators_own_message_is_not_wrapped():
    with pytest.raises(ordrec_cli.OrdrecError, match=r"^Cannot use `min_ratings='many'`"):
        check(ReadOptions, {"min_ratings": "many"}, "Options")
