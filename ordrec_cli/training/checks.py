"""What can be known, and refused, before training starts."""

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.evaluation.metrics import METRICS, ordered_pairs
from ordrec_cli.models import model_class
from ordrec_cli.models.base import Settings, Shape
from ordrec_cli.system import machine


def chooses_epochs(data: Dataset, settings: Settings) -> bool:
    return bool(len(data.validation)) and model_class(settings.model).chooses_epochs


def shape_of(data: Dataset) -> Shape:
    return Shape(len(data.users), len(data.items), data.scale)


def sized(data: Dataset, settings: Settings) -> Settings:
    return settings.sized_for(shape_of(data), len(data.train))


def training_memory(data: Dataset, settings: Settings) -> int:
    ratings = sum(len(split) for split in data.splits.values())
    return model_class(settings.model).memory(settings, shape_of(data), ratings)


def selection_metric(data: Dataset, settings: Settings) -> str:
    """The metric that chooses epochs and rates."""
    by_likelihood = not data.scale.numeric and model_class(settings.model).has_distribution
    return settings.metric or ("nll" if by_likelihood else "rmse")


def check_trainable(data: Dataset, settings: Settings, here: bool = True) -> None:
    """Refuse what cannot work before anything is allocated. `here` checks this machine's memory."""
    kind = model_class(settings.model)
    kind.check_scale(settings, data.scale)
    if not len(data.train):
        raise OrdrecError(f"The train split is empty. Hold out less with {option('split')}.")
    metric = selection_metric(data, settings)
    if METRICS[metric].needs_distribution and not kind.has_distribution:
        raise OrdrecError(f"{kind.title} predicts no distribution, so metric cannot be {metric}.")
    if (
        METRICS[metric].higher_is_better
        and len(data.validation)
        and not ordered_pairs(data.validation)
    ):
        raise OrdrecError(
            f"No user has two validation ratings that differ, so metric cannot be {metric}."
        )
    if here:
        machine.check_memory(
            training_memory(data, settings), f"{kind.title} with {settings.factors} factors"
        )
