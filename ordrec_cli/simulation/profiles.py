"""What each look-alike imitates: Table 1's sizes, the tails and the histogram."""

import math
from dataclasses import dataclass, replace

from ordrec_cli.errors import OrdrecError

FEWEST_USERS = 20


@dataclass(frozen=True)
class Size:
    users: int
    items: int
    train: int
    validation: int
    test: int

    @property
    def ratings(self) -> int:
        return self.train + self.validation + self.test


@dataclass(frozen=True)
class Profile:
    size: Size
    by_movie: bool  # Netflix's layout and ids, else Y!Music's
    level_shares: tuple[float, ...]
    lowest_rating: int
    days: int
    fewest_ratings: int  # of a user, in train
    most_ratings: int
    activity_spread: float  # standard deviation of the log of a user's ratings
    popularity_spread: float  # the same for an item's probability of being drawn
    popularity_limit: float  # the most popular item's probability over the median item's
    # Standard deviations, beside logistic noise whose own is 1.81.
    user_bias: float
    item_bias: float
    interaction: float  # of p_u·q_i
    gap_spread: float  # of the log of a gap between a user's thresholds


NETFLIX = Profile(
    size=Size(480_189, 17_770, 99_072_112, 1_408_395, 2_817_131),
    by_movie=True,
    level_shares=(0.046, 0.101, 0.287, 0.336, 0.230),
    lowest_rating=1,
    days=2243,
    fewest_ratings=1,
    most_ratings=17_000,
    activity_spread=1.245,
    popularity_spread=2.5,
    popularity_limit=1600,
    user_bias=1.0,
    item_bias=0.95,
    interaction=1.35,
    gap_spread=0.3,
)
YMUSIC2 = Profile(
    size=Size(1_000_990, 624_961, 252_800_275, 4_003_960, 6_005_940),
    by_movie=False,
    level_shares=(0.24, 0.03, 0.015, 0.08, 0.015, 0.11, 0.03, 0.10, 0.06, 0.25, 0.07),
    lowest_rating=0,
    days=6650,
    fewest_ratings=10,
    most_ratings=300_000,
    activity_spread=1.78,
    popularity_spread=2.1,
    popularity_limit=40_000,
    user_bias=1.75,
    item_bias=1.1,
    interaction=1.65,
    gap_spread=0.6,
)
YMUSIC1 = replace(YMUSIC2, size=Size(500_269, 445_440, 123_318_314, 2_001_076, 3_001_614))
PROFILES = {"netflix": NETFLIX, "ymusic1": YMUSIC1, "ymusic2": YMUSIC2}


def scaled_profile(name: str, scale: float, items: int | None = None) -> Profile:
    """The profile with users and ratings times `scale`, and items times its square root."""
    if name not in PROFILES:
        raise OrdrecError(f"Cannot simulate {name}. Choose one of {', '.join(PROFILES)}.")
    if not 0 < scale <= 1:
        raise OrdrecError(f"The scale must be above 0 and at most 1, not {scale}.")
    full = PROFILES[name].size
    users = max(round(full.users * scale), FEWEST_USERS)
    train, validation, test = (
        round(count * users / full.users) for count in (full.train, full.validation, full.test)
    )
    fewest_items = 2 * math.ceil(full.ratings / full.users)  # leaves room for heavy users
    if items is None:
        items = min(max(round(full.items * math.sqrt(scale)), fewest_items), train)
    if not fewest_items <= items <= train:
        raise OrdrecError(
            f"{name} at scale {scale} takes {fewest_items:,} to {train:,} items, not {items:,}."
        )
    return replace(PROFILES[name], size=Size(users, items, train, validation, test))
