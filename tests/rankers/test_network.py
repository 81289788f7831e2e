"""The network that weighs the blend's signals."""

import numpy as np
import pytest
from scipy.special import logsumexp

from ordrec_cli.rankers.blend import network


def test_the_gradients_equal_finite_differences():
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.5, shape) for name, shape in network.shapes(3).items()}
    signals, start = random.normal(size=(4, 3, 6)), random.normal(size=(4, 6))
    start[1, 4:] = -np.inf
    targets = random.random((4, 6)) * np.isfinite(start)

    def loss():
        hidden = np.einsum("hs,lsc->lch", weights["hidden"], signals) + weights["hidden_bias"]
        scores = start + weights["linear"] @ signals + hidden.clip(0) @ weights["output"]
        surprise = logsumexp(scores, axis=1, keepdims=True) - scores
        return np.sum(targets[targets > 0] * surprise[targets > 0])

    gradients = network._gradients(weights, signals, start, targets)
    assert gradients.keys() == network.PENALTIES.keys()
    for name, gradient in gradients.items():
        for place in np.ndindex(weights[name].shape):
            weights[name][place] += 1e-6
            above = loss()
            weights[name][place] -= 2e-6
            assert gradient[place] == pytest.approx((above - loss()) / 2e-6, abs=1e-6), name
            weights[name][place] += 1e-6


def test_it_learns_that_one_signal_turns_another_round():
    """No weighted sum can: each signal alone says nothing. The third one is constant."""
    random = np.random.default_rng(0)
    signals = random.normal(size=(700, 3, 10)).astype(np.float32)
    signals[:, 1], signals[:, 2] = np.sign(signals[:, 1]), 4
    best = np.argmax(signals[:, 0] * signals[:, 1], axis=1)
    hits = np.eye(10, dtype=bool)[best[:500]]
    examples = network.Examples(signals[:500], np.zeros((500, 10), np.float32), hits)
    weights = network.train(examples, random, 2)
    scores = network._forward(weights, network._standardised(weights, signals[500:]))[1]
    assert np.mean(scores.argmax(axis=1) == best[500:]) > 0.85
