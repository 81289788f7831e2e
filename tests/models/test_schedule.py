"""The batches and stripes that are chosen unasked."""

import numpy as np
import pytest
from planted import planted_data

from ordrec_cli.models import resolve_settings
from ordrec_cli.models.sgd.schedule import choose_stripes, largest_batch
from ordrec_cli.training.epochs import started_model


@pytest.mark.parametrize(
    ("users", "ratings", "batch_users", "stripes"),
    [
        (3, 9, 1, 1),
        (671, 80_000, 10, 2),
        (200_000, 9_000_000, 2048, 4),
        (80_000, 20_000_000, 5000, 16),
        (1_000_000, 20_000_000, 8192, 2),
        (1_000_990, 252_800_275, 8192, 32),
    ],
)
def test_only_large_data_gets_large_batches_and_many_stripes(users, ratings, batch_users, stripes):
    assert largest_batch(users, ratings) == batch_users
    assert choose_stripes(ratings / users, batch_users) == stripes


def test_a_larger_batch_gets_64_stripes():
    assert choose_stripes(252, 16_384) == choose_stripes(1000, 65_536) == 64


def test_64_stripes_give_the_same_bits_on_any_number_of_threads():
    data, found = planted_data(300, 200, 90), []
    settings = resolve_settings({"factors": 70, "stripes": 64, "batch_users": 150})
    for threads in (1, 2, 3, 16, 64):
        model = started_model(data, settings)
        model.train_epoch(0, threads)
        found.append(model.parameters)
    for other in found[1:]:
        np.testing.assert_equal(other, found[0])
