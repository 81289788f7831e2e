"""What an older file holds, in the shape of the newest format. The file itself never changes."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import PureWindowsPath
from typing import Any

import h5py
import numpy as np

from ordrec_cli.data.arrays import find_keys
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.bayes import BayesOrdRec
from ordrec_cli.models.bayes_compact import MeanThresholds
from ordrec_cli.models.bayes_fold_in import over_items
from ordrec_cli.models.trained import FITTED_SPLITS, TrainedModel
from ordrec_cli.store.arrays import read_array, require

PRIOR_DRAWS = 1000
Metadata = Mapping[str, str | bytes]  # JSON


def metadata_of_format_1(file: h5py.File) -> Metadata:
    """Format 1 has the arrays of format 2, less those that are optional. Its metadata differs.

    That lay in attributes, with the fingerprints as bare text.
    """
    attributes = file.attrs
    in_json = ("origin", "settings", "history", "data_paths", "progress")
    metadata = {name: attributes[name] for name in in_json if name in attributes}
    for name in ("fingerprint", "data_fingerprint"):
        if name in attributes:
            metadata[name] = json.dumps(str(attributes[name]))
    if "settings" in metadata:
        settings = json.loads(metadata["settings"])
        if settings["model"] in ("svdpp", "rbm", "multimf", "ordrec"):  # which had no such start
            metadata["settings"] = json.dumps({**settings, "shrunk_biases": False})
        if settings["model"] == "bayes-ordrec":  # which kept samples, of the ratings alone
            metadata["settings"] = json.dumps({**settings, "use": [], "keep_samples": True})
    metadata["time_problem"] = json.dumps(
        "This data was stored in format 1, which has no times. Convert its source again"
    )
    return metadata


def metadata_of_format_2(file: h5py.File, metadata: Metadata) -> Metadata:
    """Format 2 has one choice model, and only its summary tells how the ratings were read."""
    added: dict[str, Any] = {}
    if "origin" in metadata:
        origin = json.loads(metadata["origin"])
        summary = origin["summary"]
        values: Any = read_array(file, "scale/values", np.float64) if "scale/values" in file else []
        paths = re.findall(r"^Columns of (.+?): (?:user|item) = ", "\n".join(summary), re.M)
        for path in sorted(paths, key=len, reverse=True):
            summary = [line.replace(path, PureWindowsPath(path).name) for line in summary]
        added = {"origin": origin | {"summary": summary}, "rules": _rules(summary, [*values])}
    if "history" in metadata:
        added["histories"] = {"rated": [], "whole": False}  # until `with_choice_ratings`
    if "choice" in metadata:
        fitted = FITTED_SPLITS[json.loads(metadata["history"])["fit_on"]]
        added["choice"] = json.loads(metadata["choice"]) | {"splits": fitted}
    return {**metadata, **{name: json.dumps(value) for name, value in added.items()}}


def _rules(summary: Sequence[str], values: Sequence[float]) -> dict[str, Any]:
    """The summary names the rule for duplicates only if there were any."""
    text, rules = "\n".join(summary), dict[str, Any]()
    if re.search(r"^Dropped .* duplicate .* the highest\.$", text, re.M):
        rules["duplicates"] = "highest"
    if found := re.search(r"after rounding to multiples of (\S+)\.$", text, re.M):
        multiples = np.divide(values, float(found[1]))
        if np.allclose(multiples, np.rint(multiples), 0, 1e-9):  # or its digits were cut short
            rules["step"] = float(found[1])
    if found := re.search(r"^Left out .* whose rating is (.+)\.$", text, re.M):
        rules["missing"] = [code[1:-1] for code in re.findall(r"'[^']*'", found[1])]
    return rules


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
