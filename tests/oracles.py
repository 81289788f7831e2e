"""Each model's equations in plain float64 NumPy, to check the kernels against.

`theta` is a copy of a model's parameters, by name. Only the order of the work and the random
streams follow the kernels.
"""

from itertools import pairwise

import numpy as np

LANES = 16  # the kernels draw uniform numbers this many at a time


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
        draws = [self.bits() >> 8 for _ in range(count + -count % LANES)]
        return np.array(draws[:count]) / 2**24

    def rotated(self, values):
        cut = self.bits() * len(values) >> 32
        return values[cut:] + values[:cut]


# What SVD++, OrdRec and MultiMF maximise, given score = b_i + q_i·v_u. `gradients` returns the
# objective's gradient in that score, and in the user's own terms.


class SquaredError:
    def __init__(self, theta, scale):
        self.theta, self.points = theta, scale.points
        self.mean, self.stdev = theta["mean_and_stdev"]

    def predict(self, user, score):
        return self.mean + self.stdev * (self.theta["user_bias"][user] + score)

    def error(self, user, score, level):
        return (self.points[level] - self.predict(user, score)) / self.stdev

    def objective(self, user, score, level):
        return -(self.error(user, score, level) ** 2) / 2

    def gradients(self, user, score, level):
        error = self.error(user, score, level)
        return error, {"user_bias": error}


class Likelihood:
    def __init__(self, theta, scale):
        self.theta = theta

    def objective(self, user, score, level):
        return np.log(self.predict(user, score)[level])


class Multinomial(Likelihood):
    def predict(self, user, score):
        return softmax(self.theta["level_bias"] + self.theta["user_bias"][user] + score)

    def gradients(self, user, score, level):
        chances = self.predict(user, score)
        gradient = np.eye(len(chances))[level] - chances
        return gradient, {"user_bias": gradient}


class Ordinal(Likelihood):
    def thresholds(self, user):
        theta = self.theta
        gaps = np.exp(theta["global_gaps"] + theta["gaps"][user])
        first = theta["global_first_threshold"] + theta["first_threshold"][user]
        return first + np.cumsum([0, *gaps])

    def predict(self, user, score):
        return np.diff([0, *sigmoid(self.thresholds(user) - score), 1])

    def gradients(self, user, score, level):
        """The chain rule on P(r) = F_r − F_{r-1}, where F′ = F·(1 − F)."""
        thresholds = self.thresholds(user)
        below, place = sigmoid(thresholds - score), np.arange(len(thresholds))
        signs = 1.0 * (place == level) - (place == level - 1)
        by_threshold = signs * below * (1 - below) / self.predict(user, score)[level]
        onwards = np.cumsum(by_threshold[::-1])[::-1]  # a term moves every later threshold too
        return -onwards[0], {
            "first_threshold": onwards[0],
            "gaps": np.diff(thresholds) * onwards[1:],
        }


LOSSES = {"svdpp": SquaredError, "ordrec": Ordinal, "multimf": Multinomial}


def loss_of(model, theta):
    return LOSSES[model.settings.model](theta, model.shape.scale)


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
    by_score, by_term = loss.gradients(user, item_score(theta, item, vector), level)
    by_vector = np.dot(by_score, theta["item_factors"][item])
    return [
        ("item_bias", item, by_score),
        ("item_factors", item, np.multiply.outer(by_score, vector)),
        ("user_factors", user, by_vector),
        ("implicit_factors", seen, by_vector / np.sqrt(len(seen))),
        *((name, user, gradient) for name, gradient in by_term.items()),
    ]


def changes(theta, gradients, settings, epoch):
    """η·(gradient − λ·θ), for each of `rating_gradients`."""
    steps, decay = dict(settings), settings.decay**epoch
    return [
        (
            name,
            rows,
            decay * steps[name].rate * (gradient - steps[name].penalty * theta[name][rows]),
        )
        for name, rows, gradient in gradients
    ]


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


def dealt(plan, train, user, stripe, per_step=1):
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
        for item, level in dealt(plan, splits[0], user, 0):
            gradients = rating_gradients(loss, theta, user, seen, item, level)
            add(theta, changes(theta, gradients, model.settings, epoch))


class Visit:
    """One user's part in a batch. They step a private copy of x, and hand back the change."""

    def __init__(self, model, theta, user, seen, epoch):
        self.settings, self.user, self.seen, self.epoch = model.settings, user, seen, epoch
        self.start = theta["implicit_factors"][seen]
        self.own = theta | {"implicit_factors": theta["implicit_factors"].copy()}
        self.loss = loss_of(model, self.own)
        self.kept = 1.0  # the share of x that the penalty has left
        self.waiting = []  # changes of OrdRec's gaps

    def step(self, pairs):
        """Sum the changes of several ratings, all taken from the same parameters."""
        settings, gradients = self.settings, []
        for item, level in pairs:
            gradients += rating_gradients(self.loss, self.own, self.user, self.seen, item, level)
        moves = changes(self.own, gradients, settings, self.epoch)
        add(self.own, [move for move in moves if move[0] != "gaps"])
        self.waiting += [move for move in moves if move[0] == "gaps"]
        if self.waiting and len(self.waiting) >= settings.ratings_per_gap_step:
            add(self.own, self.waiting)
            self.waiting = []
        step = settings.implicit_factors
        self.kept *= 1 - len(pairs) * settings.decay**self.epoch * step.rate * step.penalty

    def close(self, theta):
        add(theta, self.waiting)
        shared, learned = theta["implicit_factors"], self.own["implicit_factors"][self.seen]
        shared[self.seen] = learned + self.kept * (shared[self.seen] - self.start)


def scheduled_epoch(model, theta, splits, epoch):
    """The update in batches, stripes and steps of several ratings."""
    plan, size = plan_of(model, epoch), model.settings.ratings_per_step
    for groups in batches(plan):
        visits = {
            user: Visit(model, theta, user, implicit_items(splits, user), epoch)
            for user in np.concatenate(groups)
        }
        for turn, stripe in np.ndindex(len(groups), len(groups)):
            for user in groups[stripe ^ turn]:
                pairs = dealt(plan, splits[0], user, stripe, size)
                for first in range(0, len(pairs), size):
                    visits[user].step(pairs[first : first + size])
        for visit in visits.values():
            visit.close(theta)


def hidden_chances(theta, items, levels):
    return sigmoid(theta["hidden_bias"] + theta["weights"][items, levels].sum(axis=0))


def level_chances(theta, items, hidden):
    return softmax(theta["visible_bias"][items] + theta["weights"][items] @ hidden)


def gibbs_chain(theta, items, levels, steps, stream):
    """The levels at the end of a chain that starts from the data."""
    for _ in range(steps):
        chances = hidden_chances(theta, items, levels)
        hidden = stream.uniform(len(chances) + 1)[:-1] < chances  # the bias's lane takes a draw
        below = np.cumsum(level_chances(theta, items, hidden), axis=1)[:, :-1]
        levels = np.sum(stream.uniform(len(items))[:, None] > below, axis=1)
    return levels


def rbm_epoch(model, theta, velocity, train, epoch, gibbs_steps):
    """Contrastive divergence. An item sums the gradients of its n raters in the batch, over √n."""
    plan, settings = plan_of(model, epoch), model.settings
    for groups in batches(plan):
        users = np.concatenate(groups)
        sums = {name: np.zeros_like(theta[name]) for name in settings.steps}
        raters = np.zeros(len(theta["weights"]))
        for user in users:
            items, observed = ratings_by(train, user)
            dreamed = gibbs_chain(theta, items, observed, gibbs_steps, Stream(plan.key, user))
            raters[items] += 1
            for sign, levels in [(1, observed), (-1, dreamed)]:
                hidden = hidden_chances(theta, items, levels)
                sums["weights"][items, levels] += sign * hidden
                sums["visible_bias"][items, levels] += sign
                sums["hidden_bias"] += sign * hidden
        rated = np.flatnonzero(raters)
        roots = np.sqrt(raters[rated])
        gradients = [
            ("weights", rated, sums["weights"][rated] / roots[:, None, None]),
            ("visible_bias", rated, sums["visible_bias"][rated] / roots[:, None]),
            ("hidden_bias", slice(None), sums["hidden_bias"] / len(users)),
        ]
        for name, rows, change in changes(theta, gradients, settings, epoch):
            velocity[name][rows] = settings.momentum * velocity[name][rows] + change
            theta[name][rows] += velocity[name][rows]


def predict(model, theta, splits, user, item):
    """The levels' probabilities, or SVD++'s unclipped rating."""
    if model.settings.model not in LOSSES:
        return level_chances(theta, item, hidden_chances(theta, *ratings_by(splits[0], user)))
    vector = user_vector(theta, user, implicit_items(splits, user))
    return loss_of(model, theta).predict(user, item_score(theta, item, vector))
