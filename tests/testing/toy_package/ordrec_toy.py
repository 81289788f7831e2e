"""The smallest model that another package can add: each item's mean rating, learned in steps."""

import numpy as np

from ordrec_cli.models import Model, Prediction, RateAndPenalty, Settings


class ItemMeansSettings(Settings):
    item_bias: RateAndPenalty = RateAndPenalty(rate=0.3, penalty=0.1)


class ItemMeans(Model[ItemMeansSettings]):
    title = "Item means"
    settings_class = ItemMeansSettings
    has_distribution = False

    def __init__(self, settings, shape):
        super().__init__(settings, shape)
        self.mean = np.zeros(1)
        self.item_bias = np.zeros(shape.items + 1)  # the last is an unknown item's

    @property
    def parameters(self):
        return {"mean": self.mean, "item_bias": self.item_bias}

    def initialise(self, data):
        values = self.shape.scale.points[data.ratings.levels]
        self.mean[:] = values.mean()
        totals = np.bincount(data.ratings.items, values - self.mean, self.shape.items)
        self.targets = totals / np.maximum(data.item_counts, 1)

    def train_epoch(self, epoch, threads):
        step, bias = self.settings.item_bias, self.item_bias[:-1]
        bias += step.rate * (self.targets - bias - step.penalty * bias)

    def predict(self, query, threads):
        scores = self.mean + self.item_bias[query.items]
        return Prediction(scores.clip(*self.shape.scale.points[[0, -1]]), scores)
