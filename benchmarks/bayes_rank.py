"""Bayesian OrdRec's default number of factors beside fixed ones, on invented ratings of rank 30."""

import numpy as np

import ordrec_cli

USERS, ITEMS, DENSITY, RANK = 3000, 600, 0.3, 30


def planted():
    random = np.random.default_rng(0)
    scores = random.normal(size=(USERS, RANK)) @ random.normal(0, RANK**-0.5, (RANK, ITEMS))
    scores += random.normal(0, 0.4, (USERS, 1)) + random.normal(0, 0.5, ITEMS)
    users, items = np.nonzero(random.random(scores.shape) < DENSITY)
    felt = scores[users, items] + random.normal(size=len(users))
    ratings = 1 + np.digitize(felt, [-2, -0.9, 0.3, 1.5])
    return ordrec_cli.load_ratings({"user": users, "item": items, "rating": ratings})


if __name__ == "__main__":
    data = planted()
    print(data)
    for size in [{}, *({"factors": factors} for factors in (14, 22, 30, 38, 46))]:
        model = ordrec_cli.fit(data, "bayes-ordrec", choice="none", **size)
        rmse = model.evaluate(data, metrics="rmse")["rmse"]
        print(f"f = {model.trained.model.settings.factors}{' by default' * (not size)}: {rmse:.4f}")
