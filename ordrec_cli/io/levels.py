"""From the text of a rating column to an ordered scale, under --levels and --step."""

import math
from dataclasses import dataclass
from typing import Self

from ordrec_cli._kernels.limits import MAX_LEVELS
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.database import Database, literal
from ordrec_cli.io.tables import SqlTable


@dataclass(frozen=True)
class LevelRule:
    """Gives each rating a value: its number or, on a scale of names, its position."""

    declared: Scale | None = None
    step: float | None = None

    @classmethod
    def parse(cls, levels: str | None, step: float | None) -> Self:
        declared = None if levels is None else _declared_scale(levels)
        if step is not None and not 0 < step < math.inf:
            raise OrdrecError(f"--step must be a number above zero, not {step:g}.")
        if step is not None and declared is not None and not declared.numeric:
            raise OrdrecError("--step rounds numbers, but --levels lists names. Leave one out.")
        return cls(declared, step)

    @property
    def unreadable(self) -> str:
        if self.declared is None:
            return "is not a number"
        return f"is not one of --levels {','.join(self.declared.labels)}"

    def value(self, table: SqlTable) -> str:
        """SQL for each row's value, NULL where its rating is not on the scale."""
        if self.declared is not None and not self.declared.numeric:
            labels, rating = self.declared.labels, "rating"
            if len({label.lower() for label in labels}) == len(labels):
                labels, rating = tuple(label.lower() for label in labels), "lower(rating)"
            return f"list_position([{', '.join(map(literal, labels))}], {rating})::DOUBLE"
        value = table.number("rating")
        if self.step is not None:
            # The nudge lifts halves that binary fractions leave just short, such as 0.35 / 0.1.
            step = f"'{self.step}'::DOUBLE"
            value = f"round(floor({value} / {step} + 0.5 + 1e-9) * {step}, 12)"
        if self.declared is None:
            return value
        return f"(CASE WHEN list_contains({points_list(self.declared)}, {value}) THEN {value} END)"

    def refuse_words(self, table: SqlTable) -> None:
        """Refuse a column of mostly words, whose order only the user knows. Needs `value`."""
        if self.declared is not None:
            return
        rated = f"{table.view} WHERE problem IS NULL"
        if table.database.value(f"SELECT 2 * count(value) < count(*) FROM {rated}"):
            words = table.database.rows(
                f"SELECT rating FROM {rated} GROUP BY rating ORDER BY min(position) LIMIT 21"
            )
            listed = ", ".join(repr(word[:40]) for (word,) in words[:20])
            raise OrdrecError(
                f"The ratings in {table.source.name} are not numbers: {listed}"
                f"{', …' if len(words) > 20 else ''}. List them from worst to best with --levels, "
                "or choose another column with --columns."
            )

    def scale(self, database: Database, view: str) -> Scale:
        """The declared scale, or else the values found in the view."""
        if self.declared is not None:
            return self.declared
        found = database.execute(f"SELECT DISTINCT value FROM {view} ORDER BY value").fetchnumpy()
        values = found["value"]
        if len(values) > MAX_LEVELS:
            some = ", ".join(f"{value:.12g}" for value in values[:5])
            raise OrdrecError(
                f"There are {len(values):,} distinct ratings ({some}, … {values[-1]:.12g}), and a "
                f"scale has at most {MAX_LEVELS} levels. Round them with "
                f"{'a larger ' if self.step else ''}--step, or choose the right column with "
                "--columns."
            )
        return Scale.of_numbers(values)


def points_list(scale: Scale) -> str:
    """SQL for the list of the values that `LevelRule.value` gives the levels."""
    return f"[{', '.join(literal(repr(point)) for point in scale.points.tolist())}]::DOUBLE[]"


def _declared_scale(levels: str) -> Scale:
    labels = tuple(label.strip() for label in levels.split(","))
    if not all(labels):
        raise OrdrecError(f"--levels {levels!r} has an empty level. Write them as in F,D,C,B,A.")
    try:
        numbers = [float(label) for label in labels]
    except ValueError:
        return Scale(labels)
    return Scale.of_numbers(numbers)
