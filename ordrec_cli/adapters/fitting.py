"""What the adapters share: settings from flat keywords, and a model that can be pickled."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ordrec_cli.api import Dataset, Recommender, load
from ordrec_cli.data.columns import PARTS
from ordrec_cli.models import Settings, model_class, resolve_settings
from ordrec_cli.system.settings import merged, nested
from ordrec_cli.training.columns import (
    lacking_parts,
    left_out,
    warn_of_giveaways,
    warn_of_lacking_parts,
)
from ordrec_cli.training.fitting import fit_model

INNER_SPLIT = "random:0.1,0"  # validation chooses the epochs; the caller holds the test ratings
READING = ("levels", "step", "duplicates", "users", "items", "split")  # for `load_ratings`


class PicklableRecommender(Recommender):
    """Pickled as the bytes of its model file, which later versions can still open."""

    def __reduce__(self) -> tuple[Any, ...]:
        with TemporaryDirectory() as folder:
            self.save(path := Path(folder, "model.h5"))
            return _from_bytes, (path.read_bytes(), self.threads)


def _from_bytes(content: bytes, threads: int | None) -> PicklableRecommender:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.h5")).write_bytes(content)
        return PicklableRecommender(load(path).trained, threads)


def chosen_settings(
    data: Dataset, settings: Mapping[str, Any] | None, keywords: Mapping[str, Any]
) -> Settings:
    """Keywords win over `settings`, and nest at `__`. One that is None counts as not given."""
    keywords = dict(keywords)
    if isinstance(seed := keywords.pop("random_state", None), np.random.RandomState):
        seed = seed.randint(2**30)
    keywords.setdefault("seed", seed)
    layers = [
        nested(key.split("__"), value.item() if isinstance(value, np.generic) else value)
        for key, value in sorted(keywords.items())  # so gaps__rate comes after gaps
        if value is not None
    ]
    values = merged(settings or {}, *layers)
    if "use" in model_class(values.get("model", "ordrec")).settings_class.model_fields:
        values.setdefault("use", [part for part in PARTS if part not in lacking_parts(data)])
    return resolve_settings(values)


def fit_quietly(
    data: Dataset, settings: Settings, threads: int | None, **options: Any
) -> PicklableRecommender:
    """`fit` without its advice on a poor score, which a search would repeat for every fold."""
    warn_of_lacking_parts(data, settings)
    trained = fit_model(data, settings, threads=threads, **options)
    warn_of_giveaways(trained.model.shape.features, data)
    return PicklableRecommender(replace(trained, left_out=left_out(trained, data)), threads)
