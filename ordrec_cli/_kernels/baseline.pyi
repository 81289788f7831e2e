from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

from ordrec_cli.data.events import Events
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.bayes.conditionals import Gaps
from ordrec_cli.models.sgd.factor_model import Factors
from ordrec_cli.models.sgd.schedule import Plan
from ordrec_cli.models.sgd.tilts import Tilts
from ordrec_cli.rankers.base import Exclusions
from ordrec_cli.rankers.blend.settings import BlendSettings
from ordrec_cli.rankers.blend.signals import Candidates, Signals

_Array: TypeAlias = NDArray[Any]
_Rate: TypeAlias = dict[str, float]  # "rate" and "penalty"

SOURCE_HASH: int

# ext/common

def within(numbers: ArrayLike, count: int, otherwise: int) -> _Array: ...
def weighted(probabilities: _Array, weights: _Array) -> _Array: ...
def spread(probabilities: _Array, points: _Array) -> _Array: ...
def entropy_terms(probabilities: _Array) -> _Array: ...
def logistic(values: _Array) -> _Array: ...
def sums_by_user(ratings: Ratings, of_items: _Array) -> _Array: ...
def sums_by_item(ratings: Ratings, users: slice, of_users: _Array, item_count: int) -> _Array: ...
def aligned_zeros(*shape: int) -> _Array: ...
def user_vectors(rated: Ratings, unrated: Ratings, factors: Factors, threads: int) -> None: ...
def pair_scores(
    vectors: _Array, item_rows: _Array, users: _Array, items: _Array, threads: int
) -> _Array: ...
def softmax(scores: _Array, threads: int) -> _Array: ...
def normals(key: int, count: int, threads: int) -> _Array: ...
def perturb(
    out: _Array, values: _Array, weights: _Array, noise: _Array, stdevs: _Array
) -> None: ...
def moments(values: _Array, norms: _Array, less: _Array | None = None) -> _Array: ...
def scaled_sums(
    pairs: Ratings, scales: _Array, table: _Array, out: _Array, threads: int
) -> _Array: ...
def solve_ridge(
    pairs: Ratings,
    transposed: Ratings,
    weights: _Array,
    diagonal: _Array,
    penalties: _Array,
    residuals: _Array,
    solution: _Array,
    sums: _Array,
    tolerance: float,
    max_steps: int,
    threads: int,
) -> int: ...

# ext/sgd

def split_points(ratings: Ratings, edges: _Array) -> _Array: ...
def padded(values: ArrayLike) -> _Array: ...

class FactorEpoch:
    def run(
        self, plan: Plan, factors: Factors, rates: _Array, per_step: int, threads: int
    ) -> None: ...

def fold_in(
    epoch: FactorEpoch,
    ratings: Ratings,
    factors: Factors,
    rates: _Array,
    per_step: int,
    passes: int,
    threads: int,
) -> None: ...

# ext/models

class SvdppEpoch(FactorEpoch):
    def __init__(self, targets: _Array, user_bias: _Rate) -> None: ...

class MultimfEpoch(FactorEpoch):
    def __init__(self, level_bias: _Array, user_bias: _Rate) -> None: ...

class OrdinalEpoch(FactorEpoch):
    def __init__(
        self, first_threshold: float, log_gaps: _Array, first_rate: _Rate, gap_rate: _Rate
    ) -> None: ...

class UserGapsEpoch(OrdinalEpoch):
    def __init__(
        self,
        first_threshold: float,
        log_gaps: _Array,
        first_rate: _Rate,
        gap_rate: _Rate,
        interval: int,
    ) -> None: ...

class PairGapsEpoch(OrdinalEpoch):
    def __init__(
        self,
        first_threshold: float,
        log_gaps: _Array,
        first_rate: _Rate,
        gap_rate: _Rate,
        item_gap_rate: _Rate,
        additive: bool,
    ) -> None: ...

def ordinal_probabilities(
    scores: _Array,
    users: _Array,
    first_threshold: float,
    log_gaps: _Array,
    user_terms: _Array,
    threads: int,
    items: _Array | None = None,
    item_terms: _Array | None = None,
    additive: bool = False,
) -> _Array: ...

class RbmEpoch:
    def __init__(
        self,
        rate: _Array,
        shrink: _Array,
        by_count: _Array,
        hidden_rate: _Rate,
        momentum: float,
        gibbs_steps: int,
        tilts: Tilts,
    ) -> None: ...
    def run(
        self,
        plan: Plan,
        weights: _Array,
        velocity: _Array,
        hidden_bias: _Array,
        hidden_velocity: _Array,
        units: int,
        centre: float,
        threads: int,
    ) -> None: ...

def hidden_vectors(
    rated: Ratings,
    weights: _Array,
    hidden_bias: _Array,
    units: int,
    centre: float,
    out: _Array,
    threads: int,
) -> None: ...
def cross_moments(values: _Array, counted: _Array, size: int) -> tuple[_Array, _Array]: ...
def draw_latents(
    ratings: Ratings,
    users: _Array,
    items: _Array,
    factors: int,
    gaps: Gaps,
    noise: _Array,
    key: int,
    adaptation: float,
    latents: _Array,
    threads: int,
    shifts: _Array | None = None,
    residuals: _Array | None = None,
) -> _Array: ...
def draw_rows(
    pairs: Ratings,
    indices: _Array,
    latents: _Array,
    others: _Array,
    means: _Array,
    precisions: _Array,
    noise: _Array,
    out: _Array,
    threads: int,
) -> None: ...
def add_cumulative_probabilities(
    totals: _Array,
    user_rows: _Array,
    item_rows: _Array,
    thresholds: _Array,
    factors: int,
    users: _Array,
    items: _Array,
    threads: int,
    shifts: _Array | None = None,
    scales: _Array | None = None,
) -> None: ...
def sum_groups(
    ratings: Ratings, groups: _Array, residuals: _Array, sums: _Array, threads: int
) -> None: ...
def draw_effects(
    sums: _Array,
    counts: _Array,
    effects: _Array,
    precision: float,
    draws: _Array,
    means: _Array,
    weight: float,
    threads: int,
) -> _Array: ...
def add_effects(out: _Array, groups: _Array, effects: _Array, threads: int) -> None: ...

# ext/rankers

def near_items(
    codes: _Array, bounds: _Array, items: _Array, query: _Array, allowed: _Array, own: int, top: int
) -> _Array: ...
def add_sparse_product(
    out: _Array,
    offsets: _Array,
    indices: _Array,
    weights: _Array,
    dense: _Array,
    transposed: bool,
    threads: int,
) -> None: ...
def find_neighbours(
    events: Events,
    by_item: Ratings,
    weights: _Array,
    by_distance: _Array,
    mix: _Array,
    count: int,
    threads: int,
) -> tuple[_Array, _Array]: ...
def histories_of(
    splits: Sequence[Ratings], users: _Array, in_order: bool
) -> tuple[_Array, _Array, _Array, _Array]: ...
def weigh_events(
    events: Events,
    weights: _Array,
    settings: BlendSettings,
    item_count: int,
    link_budget: float,
    least_reach: float,
) -> _Array: ...
def find_candidates(
    tables: Signals,
    history: Events,
    weights: _Array,
    exclusions: Exclusions,
    cold: _Array | None,
    count: int,
    signal_count: int,
    threads: int,
) -> tuple[_Array, _Array, _Array]: ...
def best_candidates(
    found: Candidates,
    weights: Mapping[str, _Array],
    weighed: _Array,
    most_deviations: float,
    top: int,
    threads: int,
) -> tuple[_Array, _Array, _Array]: ...
