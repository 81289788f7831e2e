"""One model used from many threads, and two fits at once."""

import logging
import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from threadpoolctl import threadpool_info, threadpool_limits

import ordrec_cli
from ordrec_cli.models import MODELS

every_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture(autouse=True)
def frequent_switches():
    earlier = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(earlier)


@pytest.fixture
def ratings(table):
    """With times, so that the models' terms for them take part."""
    frame = pd.read_csv(table)
    frame["time"] = 1_600_000_000 + np.random.default_rng(0).integers(10**8, size=len(frame))
    return frame


def at_once(calls):
    """Each call's result, from threads that start together."""
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def fit(data, name, seed=0):
    sizes = {} if name == "biases" else {"factors": 3, "epochs": 4, "seed": seed}
    stripes = {} if name in ("biases", "bayes-ordrec") else {"stripes": 2}
    return ordrec_cli.fit(data, name, threads=2, **sizes, **stripes)


def requests(model, name, n):
    """They differ with n, so that one thread's scratch would spoil another's answer."""
    random = np.random.default_rng(n)
    users = random.choice([f"u{user}" for user in range(125)], 10_000)  # enough to start threads
    items = random.choice([f"i{item}" for item in range(62)], 10_000)
    own = {f"i{item}": 1 + (item + n) % 5 for item in range(n, n + 8)}
    calls = [
        partial(model.predict_columns, users, items),
        partial(model.predict, users[:5], items[:5], time=f"2021-03-0{n + 1}"),
        partial(model.recommend, users[:20], 5),
        partial(model.recommend, users[:20], 5, rank="expected"),
        lambda: model.fold_in_user(own).recommend("new"),
        lambda: model.fold_in_user(own, f"u{n}", keep_history=True).predict(f"u{n}", items[:9]),
    ]
    return calls + [partial(model.similar, f"i{n}")] * (name != "biases")


@every_model
def test_one_model_answers_many_threads_as_it_does_one(ratings, tmp_path, name):
    fit(ratings, name).save(tmp_path / "model.h5")

    def calls():
        model = ordrec_cli.load(tmp_path / "model.h5", threads=2)  # with none of its caches filled
        return [call for n in range(3) for call in requests(model, name, n)]

    assert_equal(at_once(calls()), [call() for call in calls()])


def host():
    """What a program shares with the libraries that it calls."""
    loggers = logging.getLogger(), logging.getLogger("ordrec_cli")
    return {
        "BLAS and OpenMP": {one["filepath"]: one["num_threads"] for one in threadpool_info()},
        "cores": os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None,
        "keeps denormals": sys.float_info.min / 2 > 0,
        "NumPy": (np.geterr(), np.random.get_state()[1].tobytes()),  # noqa: NPY002
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "environment": dict(os.environ),
        "logging": [(one.level, one.propagate, list(one.handlers)) for one in loggers],
        "warnings": list(warnings.filters),
    }


@pytest.mark.slow
@every_model
def test_two_fits_at_once_equal_two_in_turn_and_leave_the_host_as_it_was(ratings, name):
    data = ordrec_cli.load_ratings(ratings)

    def parameters(seed):
        before = host()
        trained = fit(data, name, seed).trained
        for own in ("cores", "keeps denormals", "NumPy"):  # each thread has its own
            assert host()[own] == before[own]
        scores = trained.ranker.scores(trained.ranker_data(1).block(np.arange(9)))
        return dict(trained.model.parameters), scores

    in_turn = [parameters(seed) for seed in (1, 2)]  # which also imports all that a fit needs
    with threadpool_limits(2):
        before = host()
        assert_equal(at_once([partial(parameters, seed) for seed in (1, 2)]), in_turn)
        assert host() == before
