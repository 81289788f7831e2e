"""The options for reading ratings, as flags, keyword arguments and config keys give them."""

from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError

from ordrec_cli.data.core import parse_min_ratings
from ordrec_cli.data.dataset import Duplicates
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.system.settings import Checked

TABLE_ARGUMENTS = ("validation", "test", "users", "items")  # each a path, or a table in memory


def _as_texts(value: Any) -> Any:
    """Mappings and sequences of anything as those of text. Text itself stays as typed."""
    if isinstance(value, Mapping):
        return {str(key): "none" if one is None else str(one) for key, one in value.items()}
    if isinstance(value, set | frozenset):
        raise ValueError("a set has no order, so give a list")
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(map(str, value))
    return str(value) if isinstance(value, int) else value


def _as_codes(value: Any) -> Any:
    """One value or several, in any order. None and NaN in a list stand for an empty cell."""
    if value is None or isinstance(value, str):
        return value
    values = value if isinstance(value, Iterable) else [value]
    return tuple("" if one is None or str(one) in ("nan", "<NA>") else str(one) for one in values)


def _as_pair(value: Any) -> tuple[int, int] | None:
    return None if value is None else parse_min_ratings(value)


Names = Annotated[str | tuple[str, ...] | None, BeforeValidator(_as_texts)]


def listed(names: str | Iterable[str] | None) -> list[str]:
    """Text is split at commas. The entries of a list may hold commas."""
    entries = names.split(",") if isinstance(names, str) else names or ()
    return [entry.strip() for entry in entries]


class ReadOptions(Checked):
    """The options of `ordrec convert`. `load_ratings` describes each."""

    format: Literal["table", "netflix", "ymusic"] | None = None
    columns: Annotated[
        str | dict[str, str] | tuple[str, ...] | None, BeforeValidator(_as_texts)
    ] = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    wide: bool = False
    events: bool = False
    skip_bad_rows: bool = False
    levels: Names = None
    step: float | None = None
    missing: Annotated[str | tuple[str, ...] | None, BeforeValidator(_as_codes)] = None
    duplicates: Duplicates | None = None  # the model's rule, or else "latest"

    users: Any = None
    items: Any = None
    user_columns: Names = None
    item_columns: Names = None
    context: Names = None

    min_ratings: Annotated[tuple[int, int] | None, BeforeValidator(_as_pair)] = None
    split: str | None = None
    validation: Any = None
    test: Any = None
    seed: int = Field(default=0, ge=0)

    @classmethod
    def of(cls, values: Mapping[str, Any], allowed: Collection[str] = ()) -> Self:
        """From a caller's keywords or flags. `allowed` narrows the options that may be given."""
        allowed = allowed or list(cls.model_fields)
        if unknown := [name for name in values if name not in allowed]:
            raise OrdrecError(
                f"There is no option {option(unknown[0])} here. The options are "
                f"{', '.join(map(option, allowed))}."
            )
        try:
            return cls(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it")
            raise OrdrecError(f"Cannot use {option(name, values[name])}: {reason}.") from error

    def given(self, name: str) -> bool:
        """Whether an option departs from its default."""
        value, default = getattr(self, name), type(self).model_fields[name].default
        return value is not None if default is None else value != default

    @property
    def files(self) -> list[Path]:
        """The files that the options name."""
        tables = (getattr(self, name) for name in TABLE_ARGUMENTS)
        return [Path(table) for table in tables if isinstance(table, str | PathLike)]


DEFAULTS = ReadOptions()
