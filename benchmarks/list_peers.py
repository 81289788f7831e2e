"""The peers of lists.py, each tuned by NDCG@10 on validation and refitted on train and validation.

A peer takes a 0/1 matrix [user, item] and its settings, and gives a function from users to scores.
"""

import time
from itertools import product

import irspack
import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import linalg, sparse

TOP, BLOCK = 10, 512
TRIALS = 12  # for each peer on rated pairs, and as many again on liked pairs


def ease(pairs, reg):
    """irspack's DenseSLIMRecommender, without its inverse of items × items.

    With P = (XᵀX + λI)⁻¹, an item that the user lacks scores −(XP)_ui / P_ii.
    """
    return (_ease_by_users if pairs.shape[0] < pairs.shape[1] else _ease_by_items)(pairs, reg)


def _ease_by_users(pairs, reg):
    """XP = (XXᵀ + λI)⁻¹X, and P = (I − XᵀXP)/λ."""
    solved = _inverse(pairs @ pairs.T, reg) @ pairs
    diagonal = (1 - np.ravel(pairs.multiply(solved).sum(axis=0))) / reg
    return lambda users: -solved[users] / diagonal


def _ease_by_items(pairs, reg):
    """Items with one user are eliminated by a Schur complement, which only reweights that user."""
    counts = pairs.getnnz(axis=0)
    shared, single = np.flatnonzero(counts > 1), np.flatnonzero(counts == 1)
    weights = (reg / (reg + pairs[:, single].getnnz(axis=1))).astype(np.float32)
    weighted = sparse.diags(weights) @ pairs[:, shared]
    inverse = _inverse(pairs[:, shared].T @ weighted, reg)
    owners, owner_of = np.unique(pairs[:, single].tocsc().indices, return_inverse=True)
    links = weighted[owners] / reg
    diagonal = (1 - weights[owners] / reg) / reg + np.ravel(links.multiply(links @ inverse).sum(1))

    def score(users):
        solved = weighted[users] @ inverse
        scores = np.zeros((len(users), len(counts)), np.float32)
        scores[:, shared] = -solved / inverse.diagonal()
        scores[:, single] = (solved @ links.T / diagonal)[:, owner_of]
        return scores

    return score


def _inverse(gram, reg):
    gram = gram.toarray(order="F")
    gram[np.diag_indices_from(gram)] += reg
    upper = linalg.lapack.spotri(linalg.cholesky(gram, overwrite_a=True), overwrite_c=True)[0]
    return np.ascontiguousarray(upper.T + np.triu(upper, 1))


def check_ease(pairs):
    """Both forms give irspack's scores."""
    unrated, users = pairs.toarray() == 0, np.arange(pairs.shape[0])
    wanted = irspack.DenseSLIMRecommender(pairs, reg=20).learn().get_score(users)
    for form in (_ease_by_users, _ease_by_items):
        np.testing.assert_allclose(form(pairs, 20)(users)[unrated], wanted[unrated], atol=1e-5)


def ials(pairs, **settings):
    model = irspack.IALSRecommender(pairs, n_threads=1, **settings)
    model.start_learning()  # `learn` does the same, with a progress bar
    for _ in range(model.train_epochs):
        model.run_epoch()
    return model.get_score


def rp3beta(pairs, **settings):
    return irspack.RP3betaRecommender(pairs, n_threads=1, **settings).learn().get_score


def implicit_als(pairs):
    model = AlternatingLeastSquares(num_threads=1, random_state=0)
    model.fit(pairs, show_progress=False)
    return lambda users: model.user_factors[users] @ model.item_factors.T


def popularity(pairs):
    return lambda users: np.tile(pairs.getnnz(axis=0), (len(users), 1))


# The grids cover the ranges that irspack tunes over. A search starts in the middle of each.
PEERS = {
    "Popularity": (popularity, {}),
    "EASE": (ease, {"reg": [round(200 * 2.0**power, 1) for power in range(-8, 9)]}),
    "iALS": (
        ials,
        {
            "reg": [1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.06, 0.1],
            "n_components": [4, 8, 16, 32, 64, 128, 256],
            "alpha0": [0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1],
        },
    ),
    "RP3beta": (
        rp3beta,
        {
            "beta": [1e-5, 0.1, 0.2, 0.35, 0.5, 0.65],
            "top_k": [3, 10, 30, 100, 300, 1000],
            "normalize_weight": [False, True],
        },
    ),
    "implicit's ALS": (implicit_als, {}),
}


def matrix(ratings, items, lowest=0):
    """[user, item], with a 1 for each rating at or above the lowest level."""
    kept = ratings.where(ratings.levels >= lowest)
    values = np.ones(len(kept), np.float32)
    return sparse.csr_matrix((values, kept.items, kept.offsets), (kept.user_count, items))


def unrated_scores(score, users, rated):
    for first in range(0, len(users), BLOCK):
        block = users[first : first + BLOCK]
        scores = np.array(score(block), np.float32, order="C")
        scores[rated[block].nonzero()] = -np.inf
        yield scores


def search(grids, quality, trials=TRIALS):
    """Keep trying the new point nearest to the best one. Ties lead away from the start."""
    points = list(product(*(range(len(grid)) for grid in grids.values())))
    best = start = tuple(len(grid) // 2 for grid in grids.values())
    found = {}

    def settings(point):
        return {name: grid[at] for (name, grid), at in zip(grids.items(), point, strict=True)}

    def remoteness(point):
        return np.abs(np.subtract(point, best)).sum(), -np.square(np.subtract(point, start)).sum()

    for _ in range(trials if grids else 0):
        point = min((point for point in points if point not in found), key=remoteness)
        found[point] = quality(settings(point))
        best = max(found, key=found.get)
    return settings(best), found.get(best)


def run_peer(name, data, lowest, liked):
    """Tune a peer on the pairs from level `lowest` up, and list for the test split's users."""
    (fit, grids), items = PEERS[name], len(data.items)
    hits = matrix(data.validation, items, liked)
    users = np.flatnonzero(hits.getnnz(axis=1))
    evaluator = irspack.Evaluator(hits[users], cutoff=TOP, n_threads=1)

    def quality(settings):
        score = fit(matrix(data.train, items, lowest), **settings)
        blocks = unrated_scores(score, users, matrix(data.train, items))
        return evaluator.get_score_from_score_chunks(blocks)["ndcg"]

    settings, validation = search(grids, quality)
    fitted = data.train.joined(data.validation)
    started = time.process_time()
    score = fit(matrix(fitted, items, lowest), **settings)
    seconds = time.process_time() - started
    lists = []  # of (user, rank, item)
    users = np.flatnonzero(data.test.counts)
    rows = (row for block in unrated_scores(score, users, matrix(fitted, items)) for row in block)
    for user, row in zip(users.tolist(), rows, strict=True):
        top = np.argpartition(-row, TOP)[:TOP]
        top = top[np.argsort(-row[top])]
        lists += [
            (user, rank, item) for rank, item in enumerate(top[row[top] > -np.inf].tolist(), 1)
        ]
    return {"lists": lists, "seconds": seconds, "settings": settings, "validation": validation}
