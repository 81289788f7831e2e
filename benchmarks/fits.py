"""Fitting our models and myFM. Each fit gives its prediction of the test split, and its seconds.

Those are the processor's, which other work on the machine disturbs less than the clock's.
"""

import tempfile
import time
from pathlib import Path

import myfm
import numpy as np
from scipy import sparse

from ordrec_cli import fit, load
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query


def fit_ours(data, settings, threads):
    started = time.process_time()
    model = fit(data, fit_on="train+validation", threads=threads, **settings)
    seconds = time.process_time() - started
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.h5"))
        return load(path).trained.model.predict(Query.of(data.test), threads), seconds


def fit_myfm(data, ratings, rank, sweeps, attributes=((), ()), context=((), ())):
    """Each side is its one-hot id, the normalised set of the other side's ids, and its attributes.

    `attributes` has matrices for the users and for the items, and `context` for `ratings` and for
    the test split. Each matrix is a group, with a prior of its own.
    """
    shape = len(data.users), len(data.items)
    rated = sparse.csr_matrix((np.ones(len(ratings)), ratings.items, ratings.offsets), shape)
    sides, groups = [], list(context[0])
    for links, described in zip((rated, rated.T.tocsr()), attributes, strict=True):
        norms = sparse.diags(np.maximum(np.diff(links.indptr), 1) ** -0.5)
        parts = [sparse.identity(links.shape[0]), norms @ links, *described]
        sides.append(sparse.csr_matrix(sparse.hstack(parts)))
        groups += parts
    fitted, tested = (sparse.hstack(parts, format="csr") if parts else None for parts in context)

    def blocks(split):
        return list(map(myfm.RelationBlock, (split.users, split.items), sides))

    started = time.process_time()
    model = myfm.MyFMOrderedProbit(rank=rank).fit(
        fitted,
        ratings.levels.astype(int),
        X_rel=blocks(ratings),
        n_iter=sweeps,
        n_kept_samples=sweeps - 20,
        group_shapes=[group.shape[1] for group in groups],
    )
    seconds = time.process_time() - started
    probabilities = np.maximum(model.predict_proba(tested, X_rel=blocks(data.test)), 1e-9)
    return Prediction.of(probabilities, data.scale, data.scale.points), seconds
