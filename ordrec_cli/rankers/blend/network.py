"""How the signals are weighed.

With x the standardised signals of a candidate, its score is a fixed starting score plus

    w·x + v·max(0, W·x + b)

The weights minimise the cross-entropy of a softmax over each user's candidates, where the targets
are what the user did next. The hidden layer lets one signal change what another means, such as
whether the user has met the item. The penalties fall with the number of users, so that with few of
them the score stays near its start.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ordrec_cli.data.arrays import Array, chunks

HIDDEN = 32
BATCH, STEPS, RATE = 64, (20, 500), 0.02  # lists at a time; the bounds on Adam's steps; its rate
PART = 16  # of a batch's lists, which one thread takes
PENALTIES = {"linear": 2, "hidden": 15, "hidden_bias": 0, "output": 15}  # over the number of lists
MOST_DEVIATIONS = 8  # so that a history unlike any in validation cannot swamp the other signals


@dataclass(frozen=True, eq=False)
class Examples:
    signals: Array  # [list, signal, candidate]
    start: Array  # [list, candidate], with −∞ where there is none
    hits: Array  # [list, candidate], with at least one in each list


def shapes(signal_count: int) -> dict[str, tuple[int, ...]]:
    each = dict.fromkeys(("means", "scales", "linear"), (signal_count,))
    return each | {"hidden": (HIDDEN, signal_count), "hidden_bias": (HIDDEN,), "output": (HIDDEN,)}


def train(examples: Examples, random: np.random.Generator, threads: int) -> dict[str, Array]:
    """By Adam, at a rate that falls to 0. It overwrites the signals. BLAS must have one thread."""
    lists, count, _ = examples.signals.shape
    sample = examples.signals[:250].transpose(1, 0, 2)[:, np.isfinite(examples.start[:250])]
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes(count).items()}
    deviations = sample.std(axis=1, dtype=float)
    weights["means"][:] = sample.mean(axis=1, dtype=float)
    weights["scales"][:] = (deviations > 1e-3) / deviations.clip(1e-3)
    weights["hidden"][:] = random.standard_normal((HIDDEN, count)) / np.sqrt(count)
    signals = _standardised(weights, examples.signals)
    # A user with n targets counts as √n users, between pooling targets and averaging over users.
    targets = examples.hits / np.sqrt(examples.hits.sum(axis=1, keepdims=True))
    targets = (targets / targets.sum(axis=1).mean()).astype(np.float32)
    moments = {name: np.zeros((2, *weights[name].shape), np.float32) for name in PENALTIES}
    steps = int(np.clip(lists // 2, *STEPS))

    def gradients_of(rows: Array) -> dict[str, Array]:
        return _gradients(weights, signals[rows], examples.start[rows], targets[rows])

    with ThreadPoolExecutor(threads) as pool:
        for step in range(1, steps + 1):
            rows = random.permutation(lists)[:BATCH]
            parts = [*pool.map(gradients_of, (rows[part] for part in chunks(len(rows), PART)))]
            for name, (mean, square) in moments.items():
                gradient = sum(part[name] for part in parts) / len(rows)
                gradient += PENALTIES[name] / lists * weights[name]
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
                weights[name] -= RATE * (1 - step / steps) * direction
    return weights


def _standardised(weights: dict[str, Array], signals: Array) -> Array:
    signals -= weights["means"][:, None]
    signals *= weights["scales"][:, None]
    return np.asarray(np.clip(signals, -MOST_DEVIATIONS, MOST_DEVIATIONS, out=signals))


def _forward(weights: dict[str, Array], signals: Array) -> tuple[Array, Array]:
    hidden = weights["hidden"] @ signals
    hidden += weights["hidden_bias"][:, None]
    np.maximum(hidden, 0, out=hidden)
    return hidden, weights["linear"] @ signals + weights["output"] @ hidden


def _gradients(
    weights: dict[str, Array], signals: Array, start: Array, targets: Array
) -> dict[str, Array]:
    """Summed over the lists."""
    hidden, scores = _forward(weights, signals)
    scores += start
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances *= targets.sum(axis=1, keepdims=True) / chances.sum(axis=1, keepdims=True)
    errors = (chances - targets)[:, :, None]
    active = (hidden > 0) * errors.transpose(0, 2, 1)
    return {
        "linear": (signals @ errors).sum(axis=0)[:, 0],
        "hidden": (active @ signals.transpose(0, 2, 1)).sum(axis=0) * weights["output"][:, None],
        "hidden_bias": active.sum(axis=(0, 2)) * weights["output"],
        "output": (hidden @ errors).sum(axis=0)[:, 0],
    }
