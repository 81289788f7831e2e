"""What a config leaves open until its data is known, which may turn out to be a log."""

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.windows import window_of
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.evaluation.scoring import LOG_METRICS
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.models import PAPER_MODELS
from ordrec_cli.models.liking import liked_level
from ordrec_cli.training.ranking import leave_out_rule

log = logger(__name__)

LOG_ROWS = ("blend", "own", "knn", "ease")  # for a config that names no rows


def adapted(experiment: Experiment, data: Dataset) -> Experiment:
    """With the metrics and rows that suit the data, and one leave-out rule for all rows."""
    if data.events is not None:
        experiment = _for_log(experiment, data)
    liked_level(data.scale, experiment.liked)
    if not experiment.of_lists:
        keys = {"leave_out", "rank", "choice"}
        for key in experiment.model_dump(include=keys, exclude_defaults=True):
            raise OrdrecError(f"{key} applies only to lists. Add a line `metrics: [ndcg@10]`.")
        return experiment
    if experiment.windows:  # the rule is learned, and so must not come from the future either
        data = window_of(data, experiment.windows, 1)
    rule = experiment.leave_out or leave_out_rule(data)
    return experiment.model_copy(update={"leave_out": rule})


def _for_log(experiment: Experiment, data: Dataset) -> Experiment:
    if experiment.sample:
        raise OrdrecError(f"`sample` is for ratings, and {experiment.title} is a log.")
    if experiment.folds > 1:
        raise OrdrecError(
            "Random folds of a log would train on events that are later than the tested ones. "
            f"Use {option('windows', experiment.folds)} instead."
        )
    models, unnamed = experiment.models, experiment.models == dict.fromkeys(PAPER_MODELS)
    models = models | dict.fromkeys(LOG_ROWS if unnamed else ())
    metrics = (*experiment.of_ratings, *(experiment.of_lists or LOG_METRICS))
    experiment = experiment.model_copy(update={"models": models, "metrics": metrics})
    if len(data.scale) > 1:
        return experiment
    predicting = [f"outside.{row}" for row, one in experiment.outside.items() if one.predictions]
    for key in [*predicting, *["by"] * bool(experiment.by)]:
        raise OrdrecError(f"{key} is for ratings, and the log of {experiment.title} has no levels.")
    rankers = {row: values for row, values in models.items() if experiment.is_ranker(row)}
    if not unnamed and (others := ", ".join(row for row in models if row not in rankers)):
        log.warning(f"{experiment.title} has no levels, so these rows are left out: {others}.")
    return experiment.model_copy(update={"models": rankers, "baseline": False})
