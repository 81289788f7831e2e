"""What can be known, and refused, before training starts."""

from dataclasses import replace

from ordrec_cli.data.arrays import CHUNK
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.evaluation.metrics import METRICS, ordered_pairs
from ordrec_cli.models import model_class
from ordrec_cli.models.base import Settings, Shape
from ordrec_cli.models.features import Features
from ordrec_cli.models.none import NoRatings
from ordrec_cli.models.protocols import ChecksScale
from ordrec_cli.rankers.blend.memory import blend_memory
from ordrec_cli.rankers.svd import eigenvector_memory, rank_for
from ordrec_cli.system import machine
from ordrec_cli.trained import FITTED_SPLITS, FitOn

# Of temporaries, for each rating in the chunk that is being counted, or joined to another split's
CHUNK_BYTES, JOIN_BYTES = 30, 60


def chooses_epochs(data: Dataset, settings: Settings) -> bool:
    return bool(len(data.validation)) and model_class(settings.model).chooses_epochs


def shape_of(data: Dataset) -> Shape:
    return Shape(len(data.users), len(data.items), data.scale)


def sized(data: Dataset, settings: Settings) -> Settings:
    return settings.sized_for(shape_of(data), len(data.train))


def training_memory(
    data: Dataset,
    settings: Settings,
    fit_on: FitOn = "train",
    choice_on: FitOn | None = None,
    threads: int | None = None,
) -> int:
    """The bytes that a fit takes at its peak, beside the data. `benchmarks/memory.py` checks it.

    `choice_on` names the most ratings that a ranker is fitted on, if there is one.
    """
    kind, ratings = model_class(settings.model), _count(data, fit_on)
    shape = replace(shape_of(data), features=Features.of(data, data.train, settings.uses))
    model = kind.memory(settings, shape, ratings)
    peak = model + len(data.validation) * (24 + 12 * len(data.scale) * kind.has_distribution)
    if kind.chooses_epochs:  # about half is the best epoch's copy, held only during the epochs
        model //= 2
        peak = max(peak, model + CHUNK_BYTES * min(ratings, CHUNK))
    if choice_on:
        peak = max(peak, model + choice_memory(data, choice_on, machine.threads(threads)))
    joined = _joined_bytes(data, fit_on)
    return joined + max(peak, bool(joined) * JOIN_BYTES * min(ratings, CHUNK))


def choice_memory(data: Dataset, fit_on: FitOn, threads: int) -> int:
    """The peak of fitting a ranker on the train split, tuning it, and fitting on `fit_on`."""
    items, ratings = len(data.items), _count(data, fit_on)
    floats = items * rank_for(items)
    fitting = eigenvector_memory(items, ratings, threads)
    counting = CHUNK_BYTES * min(ratings, CHUNK) + 4 * floats
    events = ratings if data.events is None else len(data.events)
    kept, linking, tuning = blend_memory(len(data.users), items, events)
    first = 0 if fit_on == "train" else kept  # which is kept beside the second
    peak = max(first + max(kept + fitting, kept + linking, counting), kept + tuning)
    return peak + 2 * ratings


def data_memory(data: Dataset, fit_on: FitOn = "all") -> int:
    """The bytes of these splits' items, levels, times and context."""
    columns = data.train.columns
    arrays = [data.train.items, data.train.levels, columns.times]
    arrays += [column.values for column in columns.context.values()]
    return _count(data, fit_on) * sum(one.itemsize for one in arrays if one is not None)


def _joined_bytes(data: Dataset, fit_on: FitOn) -> int:
    return 0 if _count(data, fit_on) == len(data.train) else data_memory(data, fit_on)


def _count(data: Dataset, fit_on: FitOn) -> int:
    return sum(len(data.splits[name]) for name in FITTED_SPLITS[fit_on])


def check_memory(
    data: Dataset,
    settings: Settings,
    fit_on: FitOn = "train",
    choice_on: FitOn | None = None,
    threads: int | None = None,
) -> None:
    purpose = f"{model_class(settings.model).title} with {settings.factors} factors"
    if choice_on:
        purpose += " and a ranker"
    machine.check_memory(training_memory(data, settings, fit_on, choice_on, threads), purpose)


def selection_metric(data: Dataset, settings: Settings) -> str:
    """The metric that chooses epochs and rates."""
    by_likelihood = not data.scale.numeric and model_class(settings.model).has_distribution
    return settings.metric or ("nll" if by_likelihood else "rmse")


def check_trainable(data: Dataset, settings: Settings, here: bool = True) -> None:
    """Refuse what cannot work before anything is allocated. `here` checks this machine's memory."""
    kind = model_class(settings.model)
    if len(data.scale) == 1 and kind is not NoRatings:
        raise OrdrecError(
            f"{kind.title} needs levels, and this log has none. It gives only lists, which need "
            f"no tuning: train with no {option('model')}."
        )
    if issubclass(kind, ChecksScale):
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
        check_memory(data, settings)
