"""Every rating model keeps the contract, and the contract catches those that do not."""

import numpy as np
import pytest

from ordrec_cli.models import MODELS, Model, Prediction, Settings, protocols
from ordrec_cli.models.biases import Biases
from ordrec_cli.models.sgd.ordrec import OrdRec
from ordrec_cli.testing import check_model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in MODELS),
        ("ordrec", {"thresholds": "sum", "use": "time"}),
        ("bayes-ordrec", {"keep_samples": True, "epochs": 40}),
    ],
)
def test_ours_keep_it(name, settings):
    check_model(name, **settings)


@pytest.mark.parametrize("name", MODELS)
def test_ours_update_and_fold_in(name):
    assert issubclass(MODELS[name], protocols.Updatable)
    assert issubclass(MODELS[name], protocols.FoldsIn)


class OneEpoch(Settings):
    epochs: int = 1


class InOneGo(Model):
    title = "Item means"
    settings_class = OneEpoch
    has_distribution = chooses_epochs = False

    def __init__(self, settings, shape):
        super().__init__(settings, shape)
        self.means = np.zeros(shape.items + 1)

    @property
    def parameters(self):
        return {"means": self.means}

    def initialise(self, data):
        self.ratings = data.ratings

    def train_epoch(self, epoch, threads):
        items, values = self.ratings.items, self.shape.scale.points[self.ratings.levels]
        totals, counts = (np.bincount(items, one, len(self.means)) for one in (values, None))
        self.means[:] = (totals + values.mean()) / (counts + 1)

    def predict(self, query, threads):
        return Prediction(self.means[query.items], self.means[query.items])


def test_a_model_fitted_in_one_go_needs_no_protocol(monkeypatch):
    monkeypatch.setitem(MODELS, "means", InOneGo)
    check_model("means")


class Unseeded(InOneGo):
    def train_epoch(self, epoch, threads):
        super().train_epoch(epoch, threads)
        self.means += np.random.default_rng().normal(0, 1e-6)


class StoresNothing(InOneGo):
    @property
    def parameters(self):
        return {}


class LearnsNothing(InOneGo):
    def train_epoch(self, epoch, threads):
        self.means[:] = 3


class ForgetsStrangers(InOneGo):
    def predict(self, query, threads):
        means = np.where(query.users < 0, np.nan, self.means[query.items])
        return Prediction(means, means)


class CentresEachQuery(InOneGo):
    def predict(self, query, threads):
        means = self.means[query.items]
        return Prediction(means, means - means[0])


class Unnormalised(OrdRec):
    def from_distribution(self, probabilities):
        return super().from_distribution(0.99 * probabilities)


class RanksBackwards(Biases):
    def ranking_scores(self, users):
        return -super().ranking_scores(users)


class FoldsInBackwards(Biases):
    def fold_in(self, ratings, epochs, threads):
        folded = super().fold_in(ratings, epochs, threads)
        folded.user_bias *= -1
        return folded


class SpoilsTheEarlier(Biases):
    def settle(self, earlier, start, threads):
        earlier.item_bias += 0.01


class UpdatesToNothing(Biases):
    def settle(self, earlier, start, threads):
        self.item_bias[:] = 0


@pytest.mark.parametrize(
    ("kind", "promise"),
    [
        (Unseeded, "second fit"),
        (StoresNothing, "A file must keep"),
        (LearnsNothing, "better than the mean"),
        (ForgetsStrangers, "unknown ids"),
        (CentresEachQuery, "Other pairs"),
        (Unnormalised, "sum to one"),
        (RanksBackwards, "ranking_scores"),
        (FoldsInBackwards, "folded-in user"),
        (SpoilsTheEarlier, "leave it unchanged"),
        (UpdatesToNothing, "small update"),
    ],
)
def test_a_broken_promise_is_named(monkeypatch, kind, promise):
    monkeypatch.setitem(MODELS, "broken", kind)
    with pytest.raises(AssertionError, match=promise):
        check_model("broken")
