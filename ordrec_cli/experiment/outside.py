"""Rows from other tools' predictions or lists, which are read on every run, and never cached."""

from pathlib import Path

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.errors import OrdrecError, option, spelling
from ordrec_cli.evaluation.outside import evaluate_outside
from ordrec_cli.evaluation.outside_lists import evaluate_outside_lists
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.experiment.measures import Measures, measure_slices
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.readers.predictions import read_predictions
from ordrec_cli.io.readers.ranked_lists import read_lists
from ordrec_cli.models.liking import liked_level
from ordrec_cli.trained import FITTED_SPLITS

READ_KEYS = {"columns", "delimiter", "encoding"}
PredictionFiles = dict[str, list[Path]]  # by row, one for each fold


def prediction_files(
    experiment: Experiment, name: str, config_folder: Path, out: Path
) -> PredictionFiles:
    """Each outside row's pattern, filled in for the data set called `name`."""

    def filled(pattern: str, fold: int) -> Path:
        text = pattern.replace("{fold}", str(fold)).replace("{data}", name)
        return out / text.removeprefix("{out}/") if text[:6] == "{out}/" else config_folder / text

    return {
        row: [filled(one.pattern, fold + 1) for fold in range(experiment.tests)]
        for row, one in experiment.outside.items()
    }


def check_present(experiment: Experiment, files: PredictionFiles) -> None:
    for row, paths in files.items():
        holds = experiment.outside[row].holds
        wanted = {
            "predictions": "user,item,prediction for each pair",
            "lists": "user,item,rank for each user",
        }
        if len(set(paths)) < len(paths):
            raise OrdrecError(
                f"Each of the {len(paths)} folds needs its own {holds}, so "
                f"outside.{row}.{holds} must hold {{fold}}, which stands for 1, 2 and so on."
            )
        if missing := [path for path in paths if not path.exists()]:
            more = f" and {len(missing) - 1} more like it" if missing[1:] else ""
            raise OrdrecError(
                f"The {holds} of the row {row} are missing: {missing[0]}{more}. "
                "To make them, run this command with "
                f"{option('write_parts', 'DIR')}, which writes the parts of each fold as CSV. Fit "
                f"the other tool on {experiment.fit_on.replace('+', ' and ')}, and write its "
                f"{wanted[holds]} of test. "
                + f"{experiment.outside[row].hint} ".lstrip()
                + f"To go on without this row, name the others in {option('models')}."
            )


def measure_outside(data: Dataset, experiment: Experiment, row: str, path: Path) -> Measures:
    options = ReadOptions(**experiment.outside[row].model_dump(include=READ_KEYS))
    usual = spelling.get()

    def as_key(name: str, value: object) -> str:
        """A message about this file must name the row's key, and not the data's."""
        if name not in READ_KEYS:
            return usual(name, value)
        return f"`outside.{row}.{name}{'' if value is None else f': {value}'}`"

    token, fitted = spelling.set(as_key), FITTED_SPLITS[experiment.fit_on]
    try:
        if experiment.outside[row].lists:
            lists = read_lists(path, data, "test", options)
        else:
            prediction = read_predictions(path, data, "test", options)
    finally:
        spelling.reset(token)
    if experiment.outside[row].lists:
        assert experiment.leave_out
        rules = liked_level(data.scale, experiment.liked), experiment.leave_out
        found = evaluate_outside_lists(lists, data, experiment.of_lists, "test", fitted, *rules)
        return Measures(found.sums)
    sums = evaluate_outside(prediction, data, (), "test", fitted, liked=experiment.liked).sums
    slices = measure_slices(data, prediction, experiment.fit_on, experiment.by, experiment.liked)
    return Measures(sums, slices)
