"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # what is happening, steps done, steps in all


def no_progress(text: str, done: int, steps: int) -> None:
    """For a caller who does not watch."""
