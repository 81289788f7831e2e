"""Names for tables and figures that are safe as LaTeX labels, file names and HTML ids."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import count
from typing import TypeVar

from ordrec_cli.report.drawing import Drawing
from ordrec_cli.report.table import TextTable

Item = TypeVar("Item", TextTable, Drawing)
LONGEST = 100  # characters; file systems allow 255 bytes


def labelled(items: Iterable[Item]) -> dict[str, Item]:
    """Each item under its key in a-z, digits and hyphens. A label that is taken gets a number."""
    found: dict[str, Item] = {}
    for item in items:
        plain = unicodedata.normalize("NFKD", item.key).encode("ascii", "ignore").decode()
        stem = label = "-".join(re.findall("[a-z0-9]+", plain.lower()[-LONGEST:]))
        numbers = count(2)
        while label in found:
            label = f"{stem}-{next(numbers)}"
        found[label] = item
    return found
