"""Top-10 lists beside popularity and irspack's EASE, iALS and RP3beta, on the same splits.

    python benchmarks/lists.py movielens-small insteval movietweetings=PATH jester=PATH

Everything runs on one thread, and times are the processor's.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import irspack
import numpy as np
from list_peers import PEERS, TOP, check_ease, matrix, run_peer
from tabulate import tabulate
from threadpoolctl import threadpool_limits
from timing import shipped_data

import ordrec_cli
from ordrec_cli.api.dataset import public
from ordrec_cli.evaluation.lists import list_sums, metric_named
from ordrec_cli.models.liking import default_liked

RANDOM, LATEST = "random:0.1,0.2", "latest:0.1,0.2"
SEEDS = {RANDOM: range(3), LATEST: range(1)}
SPLITS = {"movielens-small": [RANDOM, LATEST], "movietweetings": [LATEST]}  # others are random
JESTER_USERS = 3000
SHOWN = [f"ndcg@{TOP}", f"disliked@{TOP}"]
SHARED = ["ndcg", "recall", "precision", "map", "hit"]  # the metrics that irspack has too


def measured(lists, data, names):
    """Our metrics of rows of (user, rank, item)."""
    support = data.train.joined(data.validation).item_counts(len(data.items))
    sums = list_sums([lists.T], names, data.test, data.scale, default_liked(data.scale), support)
    return [metric_named(name).value(sums[name].sum(axis=0)) for name in names]


def check_metrics(lists, data):
    """irspack's evaluator gives the same figures for the same lists."""
    hits = matrix(data.test, len(data.items), default_liked(data.scale))
    users = np.flatnonzero(hits.getnnz(axis=1))
    lists = lists[np.isin(lists[:, 0], users)]
    scores = np.full((len(users), len(data.items)), -np.inf, np.float32)
    scores[np.searchsorted(users, lists[:, 0]), lists[:, 2]] = -lists[:, 1]
    evaluator = irspack.Evaluator(hits[users], cutoff=TOP, n_threads=1)
    theirs = evaluator.get_score_from_score_matrix(scores)
    ours = measured(lists, data, [f"{kind}@{TOP}" for kind in SHARED])
    np.testing.assert_allclose(ours, [theirs[key] for key in SHARED], rtol=1e-9)


def ours(data):
    started = time.process_time()
    model = ordrec_cli.fit(data, fit_on="train+validation", threads=1)
    seconds = time.process_time() - started
    return [*model.evaluate(data, metrics=SHOWN).values(), seconds]


def peer(name, pairs, data, cache):
    path = cache and cache / f"{data.fingerprint[:16]}-{name}-{pairs}.json"
    if path and path.exists():
        found = json.loads(path.read_text())
    else:
        liked = default_liked(data.scale)
        found = run_peer(name, data, liked if pairs == "liked" else 0, liked)
        if path:
            cache.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(found))
    lists = np.array(found["lists"])
    if name == "EASE":
        check_metrics(lists, data)
    return [*measured(lists, data, SHOWN), found["seconds"]]


def compare(title, splits, cache):
    runs = defaultdict(list)
    for data in splits:
        runs["ordrec, defaults"].append(ours(data))
        for name in PEERS:
            for pairs in ("rated", "liked"):
                runs[f"{name}, {pairs}"].append(peer(name, pairs, data, cache))
    means = {name: np.mean(np.array(rows, float), axis=0) for name, rows in runs.items()}
    rows = [[name, *row, means["ordrec, defaults"][0] / row[0]] for name, row in means.items()]
    headers = [title, *(metric_named(name).title for name in SHOWN), "Seconds", "Ours ÷ this"]
    print(tabulate(rows, headers, "github", ["", ".4f", ".4f", ".2f", ".3f"]), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", metavar="NAME[=PATH]")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' lists")
    arguments = parser.parse_args()
    for word in arguments.sets:
        name, _, path = word.partition("=")
        data = public(shipped_data(name, Path(path) if path else None))
        if name == "jester":
            data = data.sample(JESTER_USERS, 0)
        if name == "insteval":  # small enough for irspack's own EASE, and with single-user items
            check_ease(matrix(data.train, len(data.items))[:300])
        for split in SPLITS.get(name, [RANDOM]):
            splits = (data.split(split, seed=seed) for seed in SEEDS[split])
            compare(f"{name}, {split}", splits, arguments.cache)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
