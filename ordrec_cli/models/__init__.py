"""The table of models. Nothing else in the package branches on a model's name."""

from collections.abc import Mapping
from typing import Any

from ordrec_cli.errors import OrdrecError
from ordrec_cli.models.base import Model, Settings
from ordrec_cli.models.bayes import BayesOrdRec
from ordrec_cli.models.multimf import MultiMF
from ordrec_cli.models.ordrec import OrdRec
from ordrec_cli.models.rbm import RBM
from ordrec_cli.models.svdpp import SVDpp
from ordrec_cli.system.settings import check

MODELS: dict[str, type[Model[Any]]] = {
    "svdpp": SVDpp,
    "rbm": RBM,
    "multimf": MultiMF,
    "ordrec": OrdRec,
    "bayes-ordrec": BayesOrdRec,
}
PAPER_MODELS = ("svdpp", "rbm", "multimf", "ordrec")


def model_class(name: str) -> type[Model[Any]]:
    if not isinstance(name, str) or name not in MODELS:
        raise OrdrecError(f"There is no model {name!r}. Choose from {', '.join(MODELS)}.")
    return MODELS[name]


def resolve_settings(values: Mapping[str, Any], source: str = "Settings") -> Settings:
    """The full settings of the model that values["model"] names: OrdRec if it is absent."""
    name = values.get("model", "ordrec")
    return check(model_class(name).settings_class, {**values, "model": name}, source)
