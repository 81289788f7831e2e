"""Each model's equations in plain float64 NumPy, to check the kernels against.

`theta` is a copy of a model's parameters, by name. Only the order of the work and the random
streams follow the kernels.
"""

from itertools import pairwise

import numpy as np

from ordrec_cli._kernels.limits import LANES


def parameters_of(model):
    return {name: array.astype(np.float64) for name, array in model.parameters.items()}


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def softmax(scores):
    return np.exp(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))


class Stream:
    """Knuth's linear congruential generator, started by SplitMix64."""

    def __init__(self, key, index):
        z = (key + (int(index) + 1) * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        self.state = z ^ z >> 31

    def bits(self):
        self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
        return self.state >> 32

    def uniform(self, count):
        """The kernels draw whole vectors."""
        draws = [self.bits() >> 8 for _ in range(count + -count % LANES)]
        return np.array(draws[:count]) / 2**24

    def rotated(self, values):
        cut = self.bits() * len(values) >> 32
        return values[cut:] + values[:cut]


# What SVD++, OrdRec and MultiMF maximise, given score = b_i + q_i·v_u. `gradients` returns the
# objective's gradient in that score, and a (name, rows, gradient) for each other term.


class SquaredError:
    def __init__(self, theta, model):
        self.theta, self.points = theta, model.shape.scale.points
        self.mean, self.stdev = theta["mean_and_stdev"]

    def predict(self, user, item, score):
        return self.mean + self.stdev * (self.theta["user_bias"][user] + score)

    def error(self, user, item, score, level):
        return (self.points[level] - self.predict(user, item, score)) / self.stdev

    def objective(self, user, item, score, level):
        return -(self.error(user, item, score, level) ** 2) / 2

    def gradients(self, user, item, score, level):
        error = self.error(user, item, score, level)
        return error, [("user_bias", user, error)]


class Likelihood:
    def __init__(self, theta, model):
        self.theta, self.settings = theta, model.settings

    def objective(self, user, item, score, level):
        return np.log(self.predict(user, item, score)[level])


class Multinomial(Likelihood):
    def predict(self, user, item, score):
        return softmax(self.theta["level_bias"] + self.theta["user_bias"][user] + score)

    def gradients(self, user, item, score, level):
        probabilities = self.predict(user, item, score)
        gradient = np.eye(len(probabilities))[level] - probabilities
        return gradient, [("user_bias", user, gradient)]


class Ordinal(Likelihood):
    def gaps(self, user, item):
        """The gaps, and for each of their parameters, (name, rows, ∂gaps/∂β)."""
        theta, scheme, shared = self.theta, self.settings.thresholds, self.theta["global_gaps"]
        entities = {
            "global": [],
            "user": [("gaps", user)],
            "item": [("item_gaps", item)],
        }.get(scheme, [("gaps", user), ("item_gaps", item)])
        if scheme == "sum":
            halves = [(name, row, np.exp(shared + theta[name][row]) / 2) for name, row in entities]
            return sum(half for _, _, half in halves), halves
        gaps = np.exp(shared + sum(theta[name][row] for name, row in entities))
        return gaps, [(*entity, gaps) for entity in entities or [("global_gaps", slice(None))]]

    def thresholds(self, user, item):
        first = self.theta["global_first_threshold"] + self.theta["first_threshold"][user]
        return first + np.cumsum([0, *self.gaps(user, item)[0]])

    def predict(self, user, item, score):
        return np.diff([0, *sigmoid(self.thresholds(user, item) - score), 1])

    def gradients(self, user, item, score, level):
        """The chain rule on P(r) = F_r − F_{r-1}, where F′ = F·(1 − F)."""
        thresholds = self.thresholds(user, item)
        below, place = sigmoid(thresholds - score), np.arange(len(thresholds))
        signs = 1.0 * (place == level) - (place == level - 1)
        by_threshold = signs * below * (1 - below) / self.predict(user, item, score)[level]
        onwards = np.cumsum(by_threshold[::-1])[::-1]  # a term moves every later threshold too
        by_gaps = [
            (name, row, slope * onwards[1:]) for name, row, slope in self.gaps(user, item)[1]
        ]
        return -onwards[0], [("first_threshold", user, onwards[0]), *by_gaps]


LOSSES = {"svdpp": SquaredError, "ordrec": Ordinal, "multimf": Multinomial}


def loss_of(model, theta):
    return LOSSES[model.settings.model](theta, model)


def ratings_by(ratings, user):
    part = slice(*ratings.offsets[user : user + 2])
    return ratings.items[part], ratings.levels[part]


def implicit_items(splits, user):
    """R(u)"""
    return np.concatenate([ratings_by(split, user)[0] for split in splits])


def user_vector(theta, user, seen):
    total = theta["implicit_factors"][seen].sum(axis=0)
    return theta["user_factors"][user] + total / np.sqrt(max(len(seen), 1))


def item_score(theta, item, vector):
    return theta["item_bias"][item] + theta["item_factors"][item] @ vector


def rating_gradients(loss, theta, user, seen, item, level):
    """For one rating, each (name of a parameter, its rows, the gradient in them)."""
    vector = user_vector(theta, user, seen)
    by_score, by_term = loss.gradients(user, item, item_score(theta, item, vector), level)
    by_vector = np.dot(by_score, theta["item_factors"][item])
    return [
        ("item_bias", item, by_score),
        ("item_factors", item, np.multiply.outer(by_score, vector)),
        ("user_factors", user, by_vector),
        ("implicit_factors", seen, by_vector / np.sqrt(len(seen))),
        *by_term,
    ]


def changes(theta, gradients, settings, epoch):
    """η·(gradient − λ·θ), for each of `rating_gradients`."""
    moves, decay = [], settings.decay**epoch
    for name, rows, gradient in gradients:
        step = getattr(settings, "gaps" if name == "item_gaps" else name)
        moves.append(
            (name, rows, decay * step.rate * (gradient - step.penalty * theta[name][rows]))
        )
    return moves


def add(theta, moves):
    for name, rows, change in moves:
        theta[name][rows] += change


def plan_of(model, epoch):
    return model.schedule.plan(model.random(1, epoch))


def batches(plan):
    """Each batch, as its groups of users."""
    groups = [plan.order[first:last] for first, last in pairwise(plan.group_edges)]
    size = plan.schedule.stripes
    return [groups[first : first + size] for first in range(0, len(groups), size)]


def cell_ratings(plan, train, user, stripe, per_step=1):
    """The user's (item, level) pairs in one stripe, in the order of their steps."""
    low, high = plan.schedule.item_edges[plan.schedule.stripe_ranges[stripe] :][:2]
    pairs = zip(*(array.tolist() for array in ratings_by(train, user)), strict=True)
    stream = Stream(plan.key, user * plan.schedule.stripes + stripe)
    cell = [pair for pair in pairs if low <= pair[0] < high]
    return stream.rotated(cell) if len(cell) > per_step else cell


def naive_epoch(model, theta, splits, epoch):
    """The textbook update: one step per rating on every parameter, each x_j included.

    `splits` make up R(u), and the first of them holds the ratings to learn.
    """
    plan, loss = plan_of(model, epoch), loss_of(model, theta)
    for user in plan.order:
        seen = implicit_items(splits, user)
        for item, level in cell_ratings(plan, splits[0], user, 0):
            gradients = rating_gradients(loss, theta, user, seen, item, level)
            add(theta, changes(theta, gradients, model.settings, epoch))


class UserState:
    """One user's part in a batch. They step a private copy of x, and return the change."""

    def __init__(self, model, theta, user, seen, epoch):
        self.settings, self.user, self.seen, self.epoch = model.settings, user, seen, epoch
        self.start = theta["implicit_factors"][seen]
        self.own = theta | {"implicit_factors": theta["implicit_factors"].copy()}
        self.loss = loss_of(model, self.own)
        self.decay = 1.0  # the share of x that the penalty has left
        self.by_global_gaps = 0
        self.pending = []  # changes of OrdRec's gaps

    def step(self, pairs):
        """Sum the changes of several ratings, all taken from the same parameters."""
        settings, gradients = self.settings, []
        for item, level in pairs:
            gradients += rating_gradients(self.loss, self.own, self.user, self.seen, item, level)
        self.by_global_gaps += sum(value for name, _, value in gradients if name == "global_gaps")
        gradients = [gradient for gradient in gradients if gradient[0] != "global_gaps"]
        moves = changes(self.own, gradients, settings, self.epoch)
        add(self.own, [move for move in moves if move[0] != "gaps"])
        self.pending += [move for move in moves if move[0] == "gaps"]
        if self.pending and len(self.pending) >= settings.ratings_per_gap_step:
            add(self.own, self.pending)
            self.pending = []
        step = settings.implicit_factors
        self.decay *= 1 - len(pairs) * settings.decay**self.epoch * step.rate * step.penalty

    def change_of_z(self):
        """What the gradients added, as against what the penalty took."""
        moved = self.own["implicit_factors"][self.seen] - self.decay * self.start
        return moved.sum(axis=0) / np.sqrt(len(self.seen))

    def write_back(self, theta, overshoot):
        add(theta, self.pending)
        shared, change = theta["implicit_factors"], self.change_of_z() - overshoot
        shared[self.seen] = self.decay * shared[self.seen] + change / np.sqrt(len(self.seen))


def scheduled_epoch(model, theta, splits, epoch):
    """The update in batches, stripes and steps of several ratings."""
    plan, size = plan_of(model, epoch), model.settings.ratings_per_step
    by_global_gaps = 0
    for groups in batches(plan):
        states = {
            user: UserState(model, theta, user, implicit_items(splits, user), epoch)
            for user in np.concatenate(groups)
        }
        for stratum, stripe in np.ndindex(len(groups), len(groups)):
            for user in groups[stripe ^ stratum]:
                pairs = cell_ratings(plan, splits[0], user, stripe, size)
                for first in range(0, len(pairs), size):
                    states[user].step(pairs[first : first + size])
        popularity = np.bincount(splits[0].items) / np.linalg.norm(np.bincount(splits[0].items))
        weights = {
            state: popularity[ratings_by(splits[0], user)[0]].sum() / np.sqrt(len(state.seen))
            for user, state in states.items()
        }
        gain = sum(weight**2 for weight in weights.values())
        shared = sum(weight * state.change_of_z() for state, weight in weights.items()) / gain
        for state, weight in weights.items():
            state.write_back(theta, weight * max(1 - 3 / gain, 0) * shared)
            by_global_gaps += state.by_global_gaps
    if np.any(by_global_gaps):
        counts, gaps = model.level_counts, np.exp(theta["global_gaps"])
        higher = np.array([counts[level + 1 :].sum() for level in range(1, len(counts) - 1)])
        theta["global_gaps"] += by_global_gaps / (1 + counts[1:-1] + gaps * gaps.sum() * higher / 3)


def hidden_probabilities(theta, items, levels):
    return sigmoid(theta["hidden_bias"] + theta["weights"][items, levels].sum(axis=0))


def centre_of(theta):
    return 0.5 if "user_tilts" in theta else 0


def level_probabilities(theta, user, items, hidden):
    scores = theta["visible_bias"][items] + theta["weights"][items] @ (hidden - centre_of(theta))
    if "user_tilts" in theta:  # the levels are evenly spaced here
        scores = scores + theta["user_tilts"][user] * np.linspace(-0.5, 0.5, scores.shape[-1])
    return softmax(scores)


def gibbs_chain(theta, user, items, levels, steps, stream):
    """The levels at the end of a chain that starts from the data."""
    for _ in range(steps):
        probabilities = hidden_probabilities(theta, items, levels)
        hidden = (
            stream.uniform(len(probabilities) + 1)[:-1] < probabilities
        )  # the bias's lane takes a draw
        below = np.cumsum(level_probabilities(theta, user, items, hidden), axis=1)[:, :-1]
        draws = [(Stream(stream.state, item).state >> 40) / 2**24 for item in items]
        levels = np.sum(np.array(draws)[:, None] > below, axis=1)
    return levels


def rbm_epoch(model, theta, velocity, train, epoch, gibbs_steps):
    """Contrastive divergence. An item sums the gradients of its n raters in the batch, over √n.

    A step of several merged batches stands for as many of them as would hold the item.
    """
    plan, settings = plan_of(model, epoch), model.settings
    for groups in batches(plan):
        users = np.concatenate(groups)
        sums = {name: np.zeros_like(theta[name]) for name in settings.rates}
        raters = np.zeros(len(theta["weights"]))
        for user in users:
            items, observed = ratings_by(train, user)
            sampled = gibbs_chain(theta, user, items, observed, gibbs_steps, Stream(plan.key, user))
            raters[items] += 1
            for sign, levels in [(1, observed), (-1, sampled)]:
                hidden = hidden_probabilities(theta, items, levels)
                sums["weights"][items, levels] += sign * (hidden - centre_of(theta))
                sums["visible_bias"][items, levels] += sign
                sums["hidden_bias"] += sign * hidden
        rated = np.flatnonzero(raters)
        steps = model.merged * (1 - (1 - 1 / model.merged) ** raters[rated])
        roots = np.sqrt(raters[rated] * steps)
        gradients = [
            ("weights", rated, sums["weights"][rated] / roots[:, None, None]),
            ("visible_bias", rated, sums["visible_bias"][rated] / roots[:, None]),
            ("hidden_bias", slice(None), sums["hidden_bias"] / len(users)),
        ]
        for name, rows, change in changes(theta, gradients, settings, epoch):
            change.T[...] *= model.merged if name == "hidden_bias" else steps
            velocity[name][rows] = settings.momentum * velocity[name][rows] + change
            theta[name][rows] += velocity[name][rows]


def predict(model, theta, splits, user, item):
    """The levels' probabilities, or SVD++'s unclipped rating."""
    if model.settings.model not in LOSSES:
        return level_probabilities(
            theta, user, item, hidden_probabilities(theta, *ratings_by(splits[0], user))
        )
    vector = user_vector(theta, user, implicit_items(splits, user))
    return loss_of(model, theta).predict(user, item, item_score(theta, item, vector))
