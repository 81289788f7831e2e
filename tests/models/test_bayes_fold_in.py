"""Folding users into Bayesian OrdRec's compact form."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import labelled_rows, planted_data

import ordrec_cli
from ordrec_cli.data.query import Query
from ordrec_cli.models.bayes import fold_in as bayes_fold_in

DATA = planted_data(users=150, items=80, per_user=50, validation=0, test=0.2)


@pytest.fixture(scope="module")
def fitted():
    return ordrec_cli.fit(DATA, "bayes-ordrec", factors=4, epochs=100, choice="none")


def probabilities(model, pairs):
    return model.fold_in(DATA.train, 1, 1).predict(Query.of(pairs), 1).probabilities


def test_uncertain_items_are_not_counted_twice(fitted):
    model = copy(fitted.trained.model)
    model.samples = model.samples | {"item_variances": model.samples["item_variances"] + 1}
    shares = DATA.train.level_counts(len(DATA.scale)) / len(DATA.train)
    assert_allclose(probabilities(model, DATA.train).mean(axis=0), shares, atol=0.02)


def test_a_chain_of_the_strongest_factors_does_as_well_as_one_of_all(fitted, monkeypatch):
    def loss():
        found = probabilities(fitted.trained.model, DATA.test)
        return -np.log(found[np.arange(len(found)), DATA.test.levels]).mean()

    strongest = loss()
    monkeypatch.setattr(bayes_fold_in, "CHAIN_FACTORS", 100)
    assert strongest < loss() + 0.01


def test_a_plain_frame_is_folded_in_like_a_mapping(fitted):
    rows = [row for row in labelled_rows(DATA, DATA.train) if row[0] == "u3"]
    folded = fitted.fold_in(pd.DataFrame(rows, columns=["user", "item", "rating"]))
    alone = fitted.fold_in_user({item: rating for _, item, rating in rows}, "u3")
    assert_allclose(folded.predict("u3", "i1"), alone.predict("u3", "i1"))
