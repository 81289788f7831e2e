"""The registry of models, and what a new one is built from.

Nothing else in the package branches on a model's name. Another package adds a model by naming its
class in the entry point group `ordrec.models`; docs/architecture.md has an example.
"""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.models.base import Model, RateAndPenalty, Settings, Shape, TrainingSet
from ordrec_cli.models.bayes import BayesOrdRec
from ordrec_cli.models.biases import Biases
from ordrec_cli.models.features import Use
from ordrec_cli.models.multimf import MultiMF
from ordrec_cli.models.ordrec import OrdRec
from ordrec_cli.models.rbm import RBM
from ordrec_cli.models.svdpp import SVDpp
from ordrec_cli.system.settings import Checked, check

__all__ = [
    "MODELS",
    "PAPER_MODELS",
    "Model",
    "Prediction",
    "Query",
    "RateAndPenalty",
    "Settings",
    "Shape",
    "TrainingSet",
    "model_class",
    "resolve_settings",
]

ENTRY_POINT_GROUP = "ordrec.models"
MODELS: dict[str, type[Model[Any]]] = {
    "svdpp": SVDpp,
    "rbm": RBM,
    "multimf": MultiMF,
    "ordrec": OrdRec,
    "bayes-ordrec": BayesOrdRec,
    "biases": Biases,
}
PAPER_MODELS = ("svdpp", "rbm", "multimf", "ordrec")


@cache
def _outside_models() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}


def model_class(name: str) -> type[Model[Any]]:
    """Another package's model is imported only when it is asked for, and cannot replace ours."""
    if name in list(MODELS):  # not the dict, as a config may give a name that has no hash
        return MODELS[name]
    if name not in list(_outside_models()):
        raise OrdrecError(
            f"There is no model {name!r}. Choose from {', '.join(MODELS | _outside_models())}, "
            "or install the package that provides it."
        )
    point = _outside_models()[name]
    try:
        kind = point.load()
    except Exception as error:  # another package's code may raise anything
        raise OrdrecError(f"Cannot load the model {name} from {point.value}: {error}.") from error
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        raise OrdrecError(f"The model {name} is {point.value}, which is not a subclass of Model.")
    return kind


class _OnlyUse(Checked):
    use: Use


def resolve_settings(values: Mapping[str, Any], source: str = "Settings") -> Settings:
    """The full settings of the model that values["model"] names: OrdRec if it is absent."""
    name = values.get("model", "ordrec")
    kind, values = model_class(name), {**values, "model": name}
    if "use" not in kind.settings_class.model_fields:
        parts = check(_OnlyUse, {"use": values.pop("use", None)}, source).use
        if parts:
            able = [key for key, one in MODELS.items() if "use" in one.settings_class.model_fields]
            raise OrdrecError(
                f"{kind.title} learns from the ratings alone. Leave out "
                f"{option('use', ','.join(parts))}, or choose one of the models {', '.join(able)}."
            )
    return check(kind.settings_class, values, source)
