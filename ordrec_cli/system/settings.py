"""Merging settings, and checking them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ordrec_cli.errors import OrdrecError


class Checked(BaseModel):
    """Settings that refuse unknown keys and never change."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


CheckedT = TypeVar("CheckedT", bound=Checked)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested mappings laid over each other. Later layers win."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both_nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value) if both_nested else value
    return result


def nested(keys: Sequence[str], value: Any) -> dict[str, Any]:
    """The value under each key in turn: {"gaps": {"rate": value}} for gaps and rate."""
    return {keys[0]: nested(keys[1:], value) if keys[1:] else value}


def check(kind: type[CheckedT], values: Mapping[str, Any], source: str) -> CheckedT:
    """Build `kind` from the values. A nested default keeps the keys that they leave out."""
    nested_defaults = {
        name: field.default.model_dump()
        for name, field in kind.model_fields.items()
        if isinstance(field.default, BaseModel)
    }
    try:
        return kind.model_validate(merged(nested_defaults, values))
    except ValidationError as error:
        for problem in error.errors():  # pydantic wraps every ValueError that a validator raises
            if isinstance(cause := problem.get("ctx", {}).get("error"), OrdrecError):
                raise cause from None
        problems = "; ".join(_describe(kind, problem) for problem in error.errors()[:5])
        raise OrdrecError(f"{source}: {problems}.") from error


def _describe(kind: type[Checked], problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        known = f" (the keys are {', '.join(kind.model_fields)})" if "." not in key else ""
        return f"unknown key {key}{known}"
    if problem["type"] == "missing":
        return f"{key} is missing"
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{key} is {str(problem['input'])[:60]!r}, but {reason}" if key else str(reason)
