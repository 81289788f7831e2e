"""The arrays of older model files."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

import h5py
import numpy as np

from ordrec_cli.data.arrays import Array, find_keys
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.bayes.compact import MeanThresholds
from ordrec_cli.models.bayes.fold_in import over_items
from ordrec_cli.models.bayes.model import BayesOrdRec
from ordrec_cli.store.arrays import read_array, require
from ordrec_cli.trained import TrainedModel

PRIOR_DRAWS = 1000


def held_by_older_file(arrays: dict[str, Array], names: Collection[str]) -> dict[str, Array]:
    """A Bayesian model trained for format 1 has no R-hats. They stay 0, which means unknown."""
    return {name: array for name, array in arrays.items() if name != "r_hats" or name in names}


def with_choice_ratings(
    choice: h5py.Group, histories: Histories, fitted: Sequence[str]
) -> Histories:
    """Format 2 kept the fitted ratings with its choice model, and their order in place of times."""
    pairs = reduce(Ratings.joined, (histories.splits[name] for name in fitted))
    levels = read_array(choice, "levels", np.uint8, len(pairs))
    recency = read_array(choice, "recency", np.uint16, len(pairs))
    scale = len(choice.file["scale/labels"])
    require(levels.max(initial=0) < scale, "its choice model is out of range")
    times = -recency.astype(np.float64) if recency.any() else None
    if times is not None and np.count_nonzero(recency == 0) > np.count_nonzero(pairs.counts):
        times[recency == 0] = np.inf  # folded in without times, so that all are the latest
    splits = dict(histories.splits)
    for name in fitted:
        whole = len(splits[name]) == len(pairs)
        rows = slice(None) if whole else find_keys(pairs.pair_keys(), splits[name].pair_keys())[0]
        columns = RatingColumns(times).take(rows)
        splits[name] = replace(splits[name], levels=levels[rows], columns=columns)
    return replace(histories, splits=splits, rated=tuple(fitted))


def mend_strangers_of_format_2(trained: TrainedModel) -> None:
    """A compact Bayesian model could give users with no ratings far too large a variance.

    Where it is over twice their prior's, they get the variance and thresholds of that prior.
    """
    model = trained.model
    if not isinstance(model, BayesOrdRec) or model.settings.keep_samples:
        return
    kept, random = {name: one[0] for name, one in model.samples.items()}, np.random.default_rng(0)
    moments, centre = kept["item_moments"], kept["users"][-1:]
    lanes = np.exp(-kept["user_log_precision"].clip(-30, 30))
    lanes = lanes + np.sum(kept.get("user_attribute_variances", 0), axis=0)
    rows = centre + np.sqrt(lanes) * random.standard_normal((PRIOR_DRAWS, len(lanes)))
    noise = random.standard_normal((PRIOR_DRAWS, len(kept["gap_mean"])))
    gaps = np.exp((kept["gap_mean"] + noise @ kept["gap_root"]).clip(-30, 30))
    drawn = np.pad(gaps, ((0, 0), (1, 0))).cumsum(axis=1)
    drawn -= drawn[:, [(drawn.shape[1] - 1) // 2]]
    means, spreads = over_items(rows, moments)
    stranger = MeanThresholds(*drawn.shape)
    stranger.add(drawn, means, spreads, 1)
    stranger.means = stranger.means.mean(axis=0, keepdims=True)
    mean, spread = over_items(centre, moments)
    variance = stranger.variances + spreads.mean() - spread
    variances, unrated = kept["user_variances"], trained.user_support == 0
    if variances[unrated].max() > 2 * variance[0]:
        described = "user_attribute_weights" in kept  # whose attributes explain a part
        variances[unrated] = variance - described * (variances[-1] - variances[unrated])
        kept["thresholds"][unrated] = stranger.matched(mean, spread + variance)
