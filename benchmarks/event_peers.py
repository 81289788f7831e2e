"""The peers of events.py. Each is fitted on the train split and tuned by NDCG@10 on validation.

A peer yields its rows of the table, each a name and a dict with its lists for the test split.
"""

import json
import pickle
import subprocess
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import irspack
import numpy as np
from list_peers import BLOCK, PEERS, TOP, _inverse, matrix, search
from scipy import sparse

from ordrec_cli.evaluation.lists import list_sums, metric_named
from ordrec_cli.models.liking import default_liked
from ordrec_cli.training.ranking import leave_out_rule

SHOWN = [f"ndcg@{TOP}", f"recall@{TOP}"]
TUNING_USERS = 5000
DECAYS = [1, 0.95, 0.9, 0.8, 0.65, 0.5, 0.3]


class Task:
    """The users who have a hit in a split, with all that they did before it."""

    def __init__(self, data, split):
        self.data, self.liked, self.item_count = data, default_liked(data.scale), len(data.items)
        outcomes = data.outcomes(split)
        users = np.flatnonzero(outcomes.where(outcomes.levels >= self.liked).counts)
        if split == "validation":
            users = np.sort(np.random.default_rng(0).permutation(users)[:TUNING_USERS])
        earlier = ["train"] if split == "validation" else ["train", "validation"]
        self.truth = outcomes.of_users(users)
        self.events = data.events.of_users(users).in_splits(earlier)
        lowest = {"rated": 0, "liked": self.liked, "none": len(data.scale)}[leave_out_rule(data)]
        self.left_out = matrix(self.events.pairs(), self.item_count, lowest)
        self.support = data.train.item_counts(self.item_count)

    def histories(self, decay=None):
        """[user, item]: 0 or 1 or, with a decay, log2(1 + Σ decay^age), with ages in baskets."""
        if decay is None:
            return matrix(self.events.pairs(), self.item_count)
        weights = (decay**self.events.basket_ages).astype(np.float32)
        pairs = self.events.users, self.events.items
        sums = sparse.csr_matrix((weights * (weights > 1e-6), pairs), self.left_out.shape)
        sums.eliminate_zeros()
        return sums.log1p() / np.float32(np.log(2))

    def lists(self, score):
        """Rows of (user, rank, item), given the scores of a slice of the users.

        A peer cannot score an item that the train split lacks, or a user with no past. Such a user
        gets the most popular items.
        """
        tops = []
        for first in range(0, self.events.user_count, BLOCK):
            block = slice(first, first + BLOCK)
            scores = np.array(score(block), np.float32, order="C")
            scores[self.events.counts[block] == 0] = self.support
            scores[np.isnan(scores) | (self.support == 0)] = -np.inf
            scores[self.left_out[block].nonzero()] = -np.inf
            top = np.argpartition(-scores, TOP)[:, :TOP]
            tops.append(np.take_along_axis(top, np.take_along_axis(-scores, top, 1).argsort(), 1))
        users, ranks = np.indices((self.events.user_count, TOP)).reshape(2, -1)
        return np.column_stack([users, ranks + 1, np.concatenate(tops).ravel()])

    def measured(self, lists):
        sums = list_sums([lists.T], SHOWN, self.truth, self.data.scale, self.liked, self.support)
        return [metric_named(name).value(sums[name].sum(axis=0)) for name in SHOWN]


def ease(pairs, reg):
    """irspack's DenseSLIMRecommender, with a Cholesky inverse, which takes half of the time."""
    weights = _inverse(pairs.T @ pairs, reg)
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    return lambda histories: histories @ weights


def check_ease(pairs):
    """It gives irspack's scores, for a user's own items too."""
    wanted = irspack.DenseSLIMRecommender(pairs, reg=20).learn().get_score_cold_user(pairs)
    np.testing.assert_allclose(ease(pairs, 20)(pairs), wanted, atol=1e-4)


def ials(pairs, **settings):
    model = irspack.IALSRecommender(pairs, n_threads=1, **settings)
    model.start_learning()  # `learn` does the same, with a progress bar
    for _ in range(model.train_epochs):
        model.run_epoch()
    return model.get_score_cold_user


def folded_in(name, validation, test):
    """EASE or iALS as published, and then with the counts and the order of a user's events.

    Those weigh only the history that is folded in, by a decay that is chosen after the rest.
    """
    pairs = matrix(test.data.train, test.item_count)
    check_ease(pairs[:, :300])
    fit, trials = {"EASE": (ease, 5), "iALS": (ials, 12)}[name]
    started, best = time.process_time(), {"validation": -1}

    def lists(task, model, decay=None):
        histories = task.histories(decay)
        return task.lists(lambda block: model(histories[block]))

    def quality(settings):
        before = time.process_time()
        model = fit(pairs, **settings)
        seconds = time.process_time() - before
        ndcg = validation.measured(lists(validation, model))[0]
        if ndcg > best["validation"]:
            best.update(validation=ndcg, model=model, seconds=seconds, settings=settings)
        return ndcg

    search(PEERS[name][1], quality, trials)
    model, tuning = best.pop("model"), time.process_time() - started
    best |= {"version": f"irspack {version('irspack')}", "budget": f"{trials} fits"}
    yield name, best | {"all_seconds": tuning, "lists": lists(test, model).tolist()}

    started = time.process_time()
    found = {one: validation.measured(lists(validation, model, one))[0] for one in DECAYS}
    decay = max(found, key=found.get)
    best |= {
        "all_seconds": tuning + time.process_time() - started,
        "validation": found[decay],
        "settings": best["settings"] | {"decay": decay},
        "budget": f"{trials} fits, then {len(DECAYS)} decays",
    }
    yield f"{name}, weighted history", best | {"lists": lists(test, model, decay).tolist()}


def sasrec(python, seconds, validation, test):
    def rows(offsets, items):
        return [row.tolist() for row in np.split(items, offsets[1:-1])]

    train = test.data.events.in_splits(["train"])
    known = np.flatnonzero(validation.events.counts)  # the others' lists do not depend on the model
    events, left_out = validation.events.of_users(known), validation.left_out[known]
    hits = matrix(validation.truth, test.item_count, test.liked)[known]
    task = {
        "items": test.item_count,
        "top": TOP,
        "train": rows(train.offsets, train.items),
        "validation": rows(events.offsets, events.items),
        "left_out": rows(left_out.indptr, left_out.indices),
        "hits": rows(hits.indptr, hits.indices),
        "test": rows(test.events.offsets, test.events.items),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "task.pickle").write_bytes(pickle.dumps(task))
        script = Path(__file__).with_name("sasrec.py")
        subprocess.run([python, script, folder, str(seconds)], check=True)
        with np.load(Path(folder, "found.npz")) as file:
            found = dict(file)
    facts, items = json.loads(found["facts"].item()), found["items"]
    # The kept weights, through our ranking and metric, give the figure that chose their epoch.
    users = np.zeros((validation.events.user_count, items.shape[1]), np.float32)
    users[known] = found["validation"]
    lists = validation.lists(lambda block: users[block] @ items.T)
    ndcg = validation.measured(lists[np.isin(lists[:, 0], known)])[0] * len(users) / len(known)
    np.testing.assert_allclose(ndcg, facts["validation"], atol=2e-4)
    lists = test.lists(lambda block: found["test"][block] @ items.T)
    yield "SASRec", facts | {"lists": lists.tolist()}
