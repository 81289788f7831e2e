"""The paper's published figures, and whether a run may be set beside them."""

from functools import cache
from typing import Any

from ordrec_cli.evaluation.summary import Statistics
from ordrec_cli.experiment.config import Experiment, config_folder
from ordrec_cli.system.yaml_files import read_yaml

PAPER_FIT_ON = {"netflix": "train+validation", "ymusic1": "train", "ymusic2": "train"}
PAPER_LEVELS = {"netflix": 5, "ymusic1": 11, "ymusic2": 11}


@cache
def figures() -> dict[str, Any]:
    return read_yaml(config_folder() / "published" / "paper.yaml")


def differences(experiment: Experiment, data: Statistics) -> list[str]:
    """Why this run is not the paper's. Only when there is no reason may figures be compared."""
    if not experiment.paper:
        return []
    size = figures()[experiment.paper]["size"]
    counts = [
        ("users", data.users, size["users"]),
        ("items", data.items, size["items"]),
        *((f"{split} ratings", count, size[split]) for split, count in data.ratings.items()),
        ("levels", len(data.levels), PAPER_LEVELS[experiment.paper]),
    ]
    reasons = [
        f"{ours:,} {what}, not {theirs:,}" for what, ours, theirs in counts if ours != theirs
    ]
    if data.origin.simulated:
        reasons.insert(0, "the ratings are simulated")
    if data.origin.caveats:
        reasons.append("the splits are not the paper's")
    if experiment.fit_on != PAPER_FIT_ON[experiment.paper]:
        reasons.append(f"the models are fitted on {experiment.fit_on}")
    return reasons


def comparable(experiment: Experiment, data: Statistics) -> dict[str, Any] | None:
    """The published figures for this data, if the data and the protocol are the paper's."""
    if not experiment.paper or differences(experiment, data):
        return None
    return {"factors": figures()["factors"], **figures()[experiment.paper]}
