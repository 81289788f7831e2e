"""Training a model in Python."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ordrec_cli.api.arguments import File
from ordrec_cli.api.reading import load_ratings, read_sample
from ordrec_cli.api.recommender import Recommender
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.evaluation.advice import warn_if_poor
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.models import model_class, resolve_settings
from ordrec_cli.serving.exposure import check_sample, with_correction
from ordrec_cli.system import machine
from ordrec_cli.system.files import with_inputs
from ordrec_cli.system.progress import Progress, no_progress
from ordrec_cli.system.settings import merged
from ordrec_cli.trained import FitOn
from ordrec_cli.training.columns import left_out, warn_of_giveaways, warn_of_lacking_parts
from ordrec_cli.training.epochs import Observer
from ordrec_cli.training.fitting import fit_model
from ordrec_cli.training.ranking import with_held_out_ranker

log = logger(__name__)

_READ_FIRST = "Options for reading belong to `load_ratings`: give `fit` what that returns."


def fit(
    data: Dataset | File | Any,
    model: str | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    fit_on: FitOn = "train",
    choice: str = "auto",
    sample: Dataset | File | Any = None,
    threads: int | None = None,
    observe: Observer = lambda run: None,
    progress: Progress = no_progress,
    **overrides: Any,
) -> Recommender:
    """Train a model, as `ordrec train` does.

    Parameters
    ----------
    data : Dataset, path or table in memory
        Ratings from `load_ratings`, or any source that it reads with its default options.
    model : str, optional
        "ordrec" (the default), "bayes-ordrec", "svdpp", "multimf", "rbm", "biases", or a model
        that another package registers. A log without levels has "none", and gives only lists.
    settings : mapping, optional
        The model's settings, as a config file holds them.
    epochs : int, optional
        Train for exactly this many. By default, the number that scores best on validation.
    fit_on : {"train", "train+validation", "all"}
        The splits that predictions learn from. The wider ones are fitted for the epochs that
        validation chose. The ranker uses every rating in any case.
    choice : str
        The ranker that ``rank="best"`` uses: "auto" for the blend, "none", "popularity", or
        one that another package registers.
    sample : path or table in memory, optional
        At least 100 ratings of items that were drawn at random, and not chosen by the users. The
        model learns from them how far to lower its hopes for such items.
    threads : int, optional
        By default, every core. It changes only the speed.
    observe : callable, optional
        Called before the first epoch and after each, with an object that has `epoch` and `scores`.
    progress : callable, optional
        Called while the ranker is fitted, with a text, the steps done and the steps in all.
    **overrides
        Single settings, such as ``factors=20`` or ``gaps={"rate": 0.01}``. ``use`` names what to
        learn from beside the ratings: "none", or some of "time", "attributes" and "context".

    Returns
    -------
    Recommender

    Examples
    --------
    >>> data = ordrec_cli.load_ratings("ratings.csv")
    >>> ordrec_cli.fit(data, "svdpp", factors=8)
    <Recommender: SVD++, 8 factors, 120 users, 60 items, 5 levels>
    """
    values = merged(settings or {}, overrides, {"model": model} if model else {})
    try:
        chosen = resolve_settings(values)
    except OrdrecError as error:
        for name in overrides.keys() & ReadOptions.model_fields.keys() - {"seed"}:
            raise OrdrecError(f"{option(name)} is not a setting. {_READ_FIRST}") from error
        raise
    if not isinstance(data, Dataset):
        try:
            data = load_ratings(data)
        except OrdrecError as error:
            raise OrdrecError(f"{error}\n{_READ_FIRST}") from error
        log.info("\n".join(data.origin.summary))
    if len(data.scale) == 1 and "model" not in values:
        for name in sorted(values.keys() - {"seed"} | ({"epochs"} if epochs else set())):
            raise OrdrecError(
                f"This log has no levels, so it has no rating model to take {option(name)}."
            )
        chosen = resolve_settings(values | {"model": "none"})
    if sample is not None:
        check_sample(sample := read_sample(sample, data), data, model_class(chosen.model))
    warn_of_lacking_parts(data, chosen)
    trained = fit_model(
        data,
        chosen,
        epochs=epochs,
        fit_on=fit_on,
        choice=choice,
        threads=threads,
        observe=observe,
        progress=progress,
    )
    trained = with_held_out_ranker(trained, machine.threads(threads), progress)
    if not trained.ranker:  # which alone learns from order and repeats
        histories = replace(trained.histories, events=None)
        trained = replace(trained, histories=histories, leave_out="rated")
    if sample is not None:
        trained = with_correction(trained, sample, machine.threads(threads))
        trained = replace(trained, source=with_inputs(trained.source, sample.source))
    warn_if_poor(trained, data, exact=epochs is not None)
    warn_of_giveaways(trained.model.shape.features, data)
    return Recommender(replace(trained, left_out=left_out(trained, data)), threads)
