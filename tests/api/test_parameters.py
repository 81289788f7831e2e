from pathlib import Path

import numpy as np
import pytest

import ordrec_cli

QUICK = {"factors": 3, "epochs": 8, "choice": "none", "threads": 1}


@pytest.mark.parametrize("name", ["ordrec", "bayes-ordrec"])
def test_a_users_scale_stands_beside_the_typical_one(ordrec, data, name):
    model = ordrec_cli.fit(data, name, **QUICK)
    model.save("model.h5")
    ids, thresholds = model.thresholds()
    harsh = np.argmin(np.bincount(data.train.users, data.train.levels) / data.train.counts)
    scale = ordrec.json("info", "model.h5", "--user", ids[harsh])
    assert scale == model.user_scale(ids[harsh]) | {"simulated": False}
    assert scale["ratings"] == data.train.counts[harsh]
    assert scale["thresholds"] == thresholds[harsh].tolist()
    assert scale["typical_thresholds"] == np.median(thresholds, axis=0).tolist()
    assert scale["shares"][0] > 1.5 * scale["typical_shares"][0]
    lines = ordrec("info", "model.h5", "--user", ids[harsh]).stdout.splitlines()
    assert lines[4].split()[:2] == ["1", f"{scale['shares'][0]:.1%}"]
    assert "no scale for the user 'bob'" in ordrec.error("info", "model.h5", "--user", "bob")
    generous = model.fold_in_user({f"i{n}": 5 for n in range(30)}).user_scale("new")
    assert generous["shares"][-1] > 2 * scale["typical_shares"][-1]


def test_models_without_thresholds_or_factors_say_so(ordrec, data, data_file):
    model = ordrec_cli.fit(data, "biases", choice="none")
    model.save("model.h5")
    assert "has no thresholds" in ordrec.error("info", "model.h5", "--user", "u1")
    assert "model" in ordrec.error("info", data_file, "--user", "u1")
    with pytest.raises(ordrec_cli.OrdrecError, match="no factors"):
        model.item_factors()


@pytest.mark.parametrize(
    "settings", [{"model": "svdpp"}, {"model": "bayes-ordrec", "keep_samples": True, "samples": 3}]
)
def test_factors_give_the_scores_but_for_the_biases(data, settings):
    model = ordrec_cli.fit(data, **QUICK, **settings)
    (users, p), (items, q) = model.user_factors(), model.item_factors()
    assert (users.tolist(), items.tolist()) == (data.users.ids, data.items.ids)
    inner = model.trained.model
    if settings["model"] == "svdpp":
        scores = np.array([model.predict_columns(user, items)["score"] for user in users[:2]])
        scores /= inner.moments[1]
    else:
        scores = np.mean(
            [
                rows[:2, :-1] @ others[:-1, :-1].T
                for rows, others in zip(inner.samples["users"], inner.samples["items"], strict=True)
            ],
            axis=0,
        )
    assert np.ptp(scores[0] - scores[1] - q @ (p[0] - p[1])) < 1e-5 < np.ptp(q @ (p[0] - p[1]))
    p[:] = 0
    assert model.user_factors()[1].any()


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("fixtures/format-*/*rbm*.h5")),
    ids=lambda path: path.parent.name,
)
def test_a_stored_rbm_has_a_vector_for_each_level(path):
    model = ordrec_cli.load(path)
    ids, factors = model.item_factors()
    assert factors.shape == (len(ids), len(model.levels), model.user_factors()[1].shape[1])
