"""What one request may hold."""

MAX_BODY_BYTES = 2**20
MAX_TOP = 1000
MAX_HISTORY = 1000
MAX_BATCH = 1000  # events, or pairs
MAX_LISTED = 10_000  # candidates, or exclusions
MAX_RULES = 50  # conditions, values in one, caps, boosts, or an item's attributes
MAX_ID_LENGTH = 256
MAX_TEXT_LENGTH = 1000
