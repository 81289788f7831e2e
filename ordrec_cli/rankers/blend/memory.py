"""The memory that the blend takes. `benchmarks/memory.py` checks it."""

from ordrec_cli.rankers.base import BLOCK_FLOATS
from ordrec_cli.rankers.blend.model import CANDIDATES, MOST_EVENTS, MOST_LISTS
from ordrec_cli.rankers.blend.neighbours import EMBEDDING_RANK, neighbour_count
from ordrec_cli.rankers.svd import rank_for

EVENT_BYTES, USUAL_SIGNALS = 70, 50
HIT_SHARE = 0.5  # about this share of the users like one of their candidates in validation


def blend_memory(users: int, items: int, events: int) -> tuple[int, int, int]:
    """The bytes of a fitted blend, and the most that finding its links and tuning it add."""
    links, floats = items * neighbour_count(items), items * (rank_for(items) + EMBEDDING_RANK)
    kept = 12 * links + 2 * floats
    signals = min(int(HIT_SHARE * users), MOST_LISTS) * min(items, CANDIDATES) * USUAL_SIGNALS
    tuning = 4 * signals + 8 * min(signals, BLOCK_FLOATS)
    return kept, EVENT_BYTES * min(events, MOST_EVENTS) + 16 * links, tuning
