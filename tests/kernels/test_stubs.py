"""The stubs against the compiled modules, in their names and their parameters."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

from ordrec_cli import _kernels

STUBS = sorted(Path(_kernels.__file__).parent.glob("*.pyi"))


def stub_parameters(function):
    """Each parameter's name, and whether it has a default."""
    names = [argument.arg for argument in function.args.args]
    required = len(names) - len(function.args.defaults)
    rest = [(f"*{function.args.vararg.arg}", False)] if function.args.vararg else []
    return [(name, n >= required) for n, name in enumerate(names)] + rest


def declared(body):
    """A function gives its parameters, a class its methods, and a constant its type."""
    found = {}
    for node in body:
        match node:
            case ast.FunctionDef():
                found[node.name] = stub_parameters(node)
            case ast.ClassDef():
                found[node.name] = declared(node.body)
            case ast.AnnAssign(value=None):
                found[node.target.id] = node.annotation.id
    return found


def compiled_parameters(function):
    """Cython puts the signature first in the docstring."""
    signature = re.sub(r"\[.*?\]", "", function.__doc__.splitlines()[0])
    found = re.findall(r"(\*?\w+)(=[^,)]*)?[,)]", signature)
    return [(name, bool(default)) for name, default in found]


def compiled(owner):
    """As `declared`, without the classes that only Cython can use."""
    found = {}
    for name, value in vars(owner).items():
        if name == "__init__":
            found[name] = [("self", False), *compiled_parameters(owner)]
        elif name.startswith("_"):
            continue
        elif isinstance(value, int):
            found[name] = "int"
        elif inspect.isclass(value):
            if methods := compiled(value):
                found[name] = methods
        elif callable(value):
            found[name] = compiled_parameters(value)
    return found


@pytest.mark.parametrize("stub", STUBS, ids=lambda stub: stub.stem)
def test_a_stub_matches_its_module(stub):
    name = _kernels.available()[-1] if stub.stem == "baseline" else stub.stem
    module = import_module(f"{_kernels.__name__}.{name}")
    assert declared(ast.parse(stub.read_text(encoding="utf-8")).body) == compiled(module)
