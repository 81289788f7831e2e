"""The registry of models, and what a new one is built from.

A model subclasses `Model`, and may add any of the protocols in `protocols.py`.
Nothing else in the package branches on a model's name. Another package adds a model by naming its
class in the entry point group `ordrec.models`; docs/architecture.md has an example.
"""

from collections.abc import Mapping
from typing import Any

from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.models.base import Model, RateAndPenalty, Settings, Shape, TrainingSet
from ordrec_cli.models.bayes.model import BayesOrdRec
from ordrec_cli.models.biases import Biases
from ordrec_cli.models.features import Use
from ordrec_cli.models.none import NoRatings
from ordrec_cli.models.sgd.multimf import MultiMF
from ordrec_cli.models.sgd.ordrec import OrdRec
from ordrec_cli.models.sgd.rbm import RBM
from ordrec_cli.models.sgd.svdpp import SVDpp
from ordrec_cli.system.plugins import named_class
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

MODELS: dict[str, type[Model[Any]]] = {
    "svdpp": SVDpp,
    "rbm": RBM,
    "multimf": MultiMF,
    "ordrec": OrdRec,
    "bayes-ordrec": BayesOrdRec,
    "biases": Biases,
}
PAPER_MODELS = ("svdpp", "rbm", "multimf", "ordrec")


def model_class(name: str) -> type[Model[Any]]:
    kind: type[Model[Any]] = named_class(name, "model", MODELS | {"none": NoRatings}, Model)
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
