from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

def alias_table(weights: _Array) -> tuple[_Array, _Array]: ...
def draw_items(
    offsets: _Array,
    reserved: _Array,
    probability: _Array,
    alias: _Array,
    by_popularity: _Array,
    state: int,
) -> _Array: ...
def score_items(
    offsets: _Array, items: _Array, user_vectors: _Array, item_vectors: _Array
) -> _Array: ...
def draw_levels(offsets: _Array, scores: _Array, thresholds: _Array, state: int) -> _Array: ...
def draw_times(offsets: _Array, days: int, state: int) -> _Array: ...
def netflix_lines(users: _Array, stars: _Array, days: _Array, calendar: _Array) -> memoryview: ...
def ymusic_lines(
    first_user: int, offsets: _Array, items: _Array, levels: _Array, times: _Array, state: int
) -> memoryview: ...
