"""The registry of rankers, and what a new one is built from.

Another package adds a ranker by naming its class in the entry point group `ordrec.rankers`.
"""

from ordrec_cli.rankers.base import Ranker, RankerData, Scorer, Users
from ordrec_cli.rankers.baselines import Ease, Ials, ItemKnn, Own
from ordrec_cli.rankers.blend.model import Blend
from ordrec_cli.rankers.choice.model import ChoiceModel
from ordrec_cli.rankers.popularity import Popularity
from ordrec_cli.system.plugins import named_class

__all__ = ["RANKERS", "Ranker", "RankerData", "Scorer", "Users", "ranker_class"]

DEFAULT_RANKER = "blend"
RANKERS: dict[str, type[Ranker]] = {
    "blend": Blend,
    "choice": ChoiceModel,
    "popularity": Popularity,
    "own": Own,
    "knn": ItemKnn,
    "ease": Ease,
    "ials": Ials,
}


def ranker_class(name: str) -> type[Ranker]:
    kind: type[Ranker] = named_class(name, "ranker", RANKERS, Ranker)
    return kind
