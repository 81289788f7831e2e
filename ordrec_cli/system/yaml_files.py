"""Reading settings from YAML."""

from pathlib import Path
from typing import Any

import yaml

from ordrec_cli.errors import OrdrecError

MAX_YAML_BYTES = 100_000
# After aliases are expanded
MAX_YAML_VALUES = 100_000
MAX_YAML_CHARACTERS = 10_000_000


class _Loader(yaml.SafeLoader):
    """Keeps the user's words, and refuses a key given twice, of which PyYAML keeps the last."""

    def construct_word(self, node: yaml.ScalarNode) -> bool | str:
        """As in YAML 1.2, yes, no, on and off are text. A setting that is a switch takes them."""
        return {"true": True, "false": False}.get(node.value.lower(), str(node.value))

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        """A list may name levels, so there even true and false are text."""
        entries = zip(node.value, super().construct_sequence(node, deep), strict=True)
        return [entry.value if isinstance(value, bool) else value for entry, value in entries]

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, _ in node.value if not hasattr(node, "checked") else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"{key.value} is set twice", key.start_mark
                    )
                seen.add(key.value)
        node.checked = True  # type: ignore[attr-defined]  # merging `<<` adds keys on purpose
        super().flatten_mapping(node)


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.construct_word)


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check_expansion(root, source)
        return loader.construct_document(root)
    except OrdrecError:
        raise
    except yaml.reader.ReaderError as error:
        raise OrdrecError(f"{source} is not UTF-8 text. Save it as UTF-8.") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise OrdrecError(f"{source} is not valid YAML: {error}{_pasted(text)}") from error
    except (
        LookupError,
        AttributeError,
        TypeError,
        OverflowError,
    ) as error:  # as in `!!timestamp 3`
        raise OrdrecError(f"{source} is not valid YAML: a value does not fit its type.") from error


def _pasted(text: str | bytes) -> str:
    """What copying from a page leaves behind, and PyYAML's message does not show."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    marks = {"\xa0": "a non-breaking space", "\t": "a tab", "```": "a Markdown fence (```)"}
    found = [name for mark, name in marks.items() if mark.encode() in data]
    return f"\nIt holds {' and '.join(found)}. Use plain spaces and no fences." if found else ""


def _check_expansion(root: yaml.Node, source: str) -> None:
    """Aliases let a few lines stand for billions of values. Count them before building any."""
    waiting, count, characters = [root], 1, 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.CollectionNode):
            mapping = isinstance(node, yaml.MappingNode)
            children = [part for pair in node.value for part in pair] if mapping else node.value
            waiting += children
            count += len(children)
        else:
            characters += len(node.value)
        if characters > MAX_YAML_CHARACTERS:
            raise OrdrecError(f"{source} expands to more than {MAX_YAML_CHARACTERS:,} characters.")
        if count > MAX_YAML_VALUES:
            raise OrdrecError(f"{source} expands to more than {MAX_YAML_VALUES:,} values.")


def read_yaml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        text = file.read(MAX_YAML_BYTES + 1)  # a pipe has no size to ask for
    if len(text) > MAX_YAML_BYTES:
        raise OrdrecError(f"{path} is over {MAX_YAML_BYTES:,} bytes, too large for a config.")
    values = parse_yaml(text, str(path))
    if not isinstance(values, dict | None):
        raise OrdrecError(f"{path} must hold lines of the form `key: value`.")
    return values or {}
