"""Writes reference.md from the code. `make docs` runs it, and a test checks that it was run."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

import click
from pydantic import BaseModel

import ordrec_cli
from ordrec_cli.cli import main
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.models import MODELS, RateAndPenalty

PAGE = Path(__file__).with_name("reference.md")
# A limit is named by its constant alone, so that the constant can move between modules.
LIMITS = {
    "MAX_LEVELS": "Levels on a scale",
    "MAX_RATING": "A rating's size",
    "MAX_IDS": "Users, and items",
    "MAX_COLUMNS": "Columns of a side table",
    "MAX_FACTORS": "Factors",
    "MAX_BAYES_FACTORS": "Factors of Bayesian OrdRec",
    "MAX_EPOCHS": "Epochs",
    "MAX_THREADS": "Threads",
    "MAX_GRID_VALUES": "Rates, and penalties, in a grid",
    "MAX_CHOICES": "Choices in a range",
    "MAX_DATASETS": "Data sets in an experiment",
    "MAX_WINDOWS": "Windows",
    "MAX_EASE_ITEMS": "Items for the ranker `ease`",
    "MAX_KNN_ITEMS": "Items for the ranker `knn`",
    "MAX_FOLDS": "Folds",
    "MAX_YAML_BYTES": "Bytes of a YAML file",
    "WORKBOOK_ROWS": "Rows of an `.xlsx` output",
}
TEMPLATE = """\
# Reference

`make docs` writes this page from the code. It lists the [commands](#commands), the
[settings of models](#model-settings), the [keys of a config](#experiment-configs), the
[limits](#limits) and the [Python names](#python).

## Commands

`ordrec COMMAND --help` says more. Results go to standard output, and progress and warnings to
standard error. A mistake ends the command with a message and a non-zero status. With `--json`, a
command prints [one object](outputs.md#json).

{commands}

## Model settings

`--set KEY=VALUE` overrides the YAML file of `--config`, and options such as `--factors` override
both. [Models](models.md) explains each setting, and `ordrec info` shows those of a trained model.
Bayesian OrdRec takes more `factors` on dense data, and fewer `epochs` on
[large data](models.md#bayesian-ordrec).

{settings}

## Experiment configs

A dot stands for nesting, and a default follows its key in brackets.
[Comparing models](experiments.md#a-fuller-config) shows them at work. `paper`, `tables`, `halve`,
`halve_when`, `credit`, `needs` and `hint` serve the shipped configs, which are their examples.

{config}

## Limits

Past a limit, a command stops with a message. Other settings have bounds too, which their messages
state.

| What | At most |
|---|--:|
{limits}

## Python

These names in `ordrec_cli`, [the adapters](python.md#scikit-learn-and-surprise) and
`ordrec_cli.testing` are public, and anything else may change. `help()` describes every argument.

{python}
"""


def spelled(value: Any) -> str:
    """As it would be written in YAML."""
    if isinstance(value, tuple | list | dict):
        return f"[{', '.join(map(spelled, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value)


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def option_line(option: click.Option) -> str:
    choices = "|".join(getattr(option.type, "choices", ()))
    flags = "/".join([*option.opts, *option.secondary_opts])
    usage = " ".join(filter(None, [flags, option.metavar or choices]))
    default = f" [default: {option.default}]" if option.show_default else ""
    return f"- `{usage}` " + " ".join(f"{option.help or ''}{default}".split())


def commands() -> Iterator[str]:
    """An option is described once, at the first command that has it."""
    described = set()
    for name, command in main.commands.items():
        context = click.Context(command)
        usage = " ".join(command.collect_usage_pieces(context)[1:]).strip()
        options = {
            option_line(one).rstrip(): one.opts[-1]
            for one in command.params
            if isinstance(one, click.Option) and not one.hidden
        }
        summary = " ".join(inspect.cleandoc(command.help or "").split("\n\n")[0].split())
        yield f"### {name}\n\n`ordrec {name} {usage}`: {summary}"
        if new := [line for line in options if line not in described]:
            yield "\n".join(new)
        if again := [flag for line, flag in options.items() if line in described]:
            yield f"It also takes {listed(again)}."
        described.update(options)


def settings() -> Iterator[str]:
    """A setting is listed once for all the models in which it has the same default."""
    owners: dict[str, list[str]] = {}
    rates = ["| Model | Type of parameter: rate/penalty |", "|---|---|"]
    for name, kind in MODELS.items():
        types = []
        for key, field in kind.settings_class.model_fields.items():
            if isinstance(value := field.default, RateAndPenalty):
                types.append(f"`{key}`: {value.rate:g}/{value.penalty:g}")
            elif not field.is_required():
                owners.setdefault(f"`{key}={spelled(value)}`", []).append(name)
        if types:
            rates.append(f"| `{name}` | {', '.join(types)} |")
    groups: dict[str, list[str]] = {}
    for setting, names in sorted(owners.items(), key=lambda pair: -len(pair[1])):
        models = "All" if len(names) == len(MODELS) else listed(names)
        groups.setdefault(models, []).append(setting)
    rows = [f"| {models} | {', '.join(defaults)} |" for models, defaults in groups.items()]
    yield "\n".join(["| Models | Defaults |", "|---|---|", *rows])
    yield "\n".join(rates)


def config_keys(kind: type[BaseModel] = Experiment, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key, with its default."""
    for key, field in kind.model_fields.items():
        parts = (field.annotation, *get_args(field.annotation))
        nested = [one for one in parts if hasattr(one, "model_fields")]
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        if nested:
            named = "NAME." if isinstance(default, dict) else ""
            yield from config_keys(nested[0], f"{prefix}{key}.{named}")
        else:
            yield prefix + key, default


def config() -> Iterator[str]:
    sections: dict[str, list[str]] = {"": ["`datasets`"]}  # which is split off before checking
    for key, default in config_keys():
        section, _, name = key.partition(".") if "." in key else ("", "", key)
        shown = "" if default in (None, "", (), {}) else f" ({spelled(default).strip('[]')})"
        sections.setdefault(section, []).append(f"`{name}`{shown}")
    for section, keys in sections.items():
        yield f"- {f'Under `{section}`' if section else 'At the top'}: {', '.join(keys)}."


def limits() -> Iterator[str]:
    for name in ("api", "experiment.study"):  # between them, they import every limit
        import_module(f"ordrec_cli.{name}")
    modules = [vars(one) for name, one in sys.modules.items() if name.startswith("ordrec_cli.")]
    for constant, what in LIMITS.items():
        values = {module[constant] for module in modules if constant in module}
        if len(values) != 1:
            raise LookupError(f"{constant} should have one value, and has {values or 'none'}.")
        yield f"| {what} | {values.pop():,} |"


def signature(name: str, function: Any) -> str:
    """Without the types, which `help()` shows."""
    whole = inspect.signature(function)
    bare = [
        one.replace(annotation=one.empty)
        for one in whole.parameters.values()
        if one.name != "self" and (one.default is one.empty or not callable(one.default))
    ]
    return f"`{name}{whole.replace(parameters=bare, return_annotation=whole.empty)}`"


def python() -> Iterator[str]:
    public = {name: getattr(ordrec_cli, name) for name in ordrec_cli.__all__}
    for name, thing in sorted(public.items(), key=lambda pair: inspect.isclass(pair[1])):
        summary = (inspect.getdoc(thing) or "").splitlines()[0]
        yield f"- {f'`{name}`' if inspect.isclass(thing) else signature(name, thing)} {summary}"
        for key, method in inspect.getmembers(thing, inspect.isfunction):
            if not key.startswith("_"):
                yield f"  - {signature(key, method)}"


def page() -> str:
    return TEMPLATE.format(
        commands="\n\n".join(commands()),
        settings="\n\n".join(settings()),
        config="\n".join(config()),
        limits="\n".join(limits()),
        python="\n".join(python()),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
