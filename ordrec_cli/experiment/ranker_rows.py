"""Rows that only make lists: a ranker with no rating model, such as EASE."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import SerializeAsAny

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.histories import LeaveOut
from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.scoring import evaluate
from ordrec_cli.models import MODELS, Settings, model_class, resolve_settings
from ordrec_cli.models.none import NoSettings
from ordrec_cli.rankers import RANKERS, ranker_class
from ordrec_cli.rankers.base import Tunable
from ordrec_cli.system.plugins import registered
from ordrec_cli.system.settings import Checked, check
from ordrec_cli.trained import FitOn
from ordrec_cli.training.fitting import fit_model

TUNING_METRIC = "ndcg@10"


class RankerRow(NoSettings):
    """All that decides a row's lists. As settings, it is searched and cached like any other row."""

    model: str = "none"
    metric: Any = TUNING_METRIC
    ranker: str
    options: SerializeAsAny[Checked] | None  # None if the ranker finds its own
    liked: str | float | None = None
    leave_out: LeaveOut | None = None

    @classmethod
    def of(cls, values: Mapping[str, Any], source: str, **lists: Any) -> Self:
        """values["model"] names the ranker, and the others are its settings or the seed."""
        own = dict(values)
        name, seed, options = own.pop("model"), own.pop("seed", 0), None
        if not issubclass(kind := ranker_class(name), Tunable):
            options = check(kind.settings_class, own, source)
        elif own:
            raise OrdrecError(f"{source}: {name} tunes itself, and has no setting {min(own)}.")
        return check(cls, {"ranker": name, "options": options, "seed": seed, **lists}, source)

    @property
    def values(self) -> dict[str, Any]:
        return self.options.model_dump() if self.options else {}

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """What a search covers by default."""
        return getattr(self.options, "search_ranges", {})

    def with_values(self, values: Mapping[str, Any]) -> Self:
        options = check(
            ranker_class(self.ranker).settings_class, {**self.values, **values}, "search"
        )
        return self.model_copy(update={"options": options})

    def measured(
        self, data: Dataset, fit_on: FitOn, split: str, metrics: Sequence[str], threads: int
    ) -> dict[str, Array]:
        """Fit it, and give each metric's sums on that split."""
        trained = fit_model(
            data,
            resolve_settings({"model": "none", "seed": self.seed}),
            fit_on=fit_on,
            choice=self.ranker,
            choice_settings=self.options,
            leave_out=self.leave_out,
            threads=threads,
        )
        return evaluate(trained, data, metrics, split, threads, self.liked).sums


def is_ranker(name: object) -> bool:
    """Where a model has the same name, that is meant."""
    rankers, models = registered("ordrec.rankers"), registered("ordrec.models")
    return name in [*RANKERS, *rankers] and name not in [*MODELS, *models]


def title_of(settings: Settings) -> str:
    if isinstance(settings, RankerRow):
        return ranker_class(settings.ranker).title
    return model_class(settings.model).title
