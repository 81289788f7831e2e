"""Numbers as people write them in a column of attributes: 1,299.50, $12 or 12 kg."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.io.columns.cells import Cells
from ordrec_cli.io.sources.arrow import from_texts

_GAPS = {"", "-", "–", "na", "n/a", "nan", "inf", "-inf", "null", "none", "\\n"}
_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!)|Err:5\d\d")
_CODE = re.compile(r"-?0\d|\+\d+$|[\d_]+_\d+$|-?\d{16,}$")
_AMOUNT = re.compile(
    r"(?P<sign>[-−]?)(?P<before>[$€£¥₹]?)\s?(?P<digits>[-−]?\d(?:[\d.,'’\s]*\d)?)"
    r"(?P<after>\s?(?:[$€£¥₹%]|[kmc]?[gm]|ml|lbs?|oz|min)|\s[^\W\d_]{1,7}\.?|)"
)


def is_error(text: str) -> bool:
    """Whether this is what a spreadsheet shows for a formula that failed."""
    return _ERROR.fullmatch(text) is not None


def is_gap(text: str) -> bool:
    return text.lower() in _GAPS or is_error(text)


def is_code(text: str) -> bool:
    """Postcodes, telephone numbers and long serial numbers would lose something as numbers."""
    return _CODE.match(text) is not None


def quantities(texts: Sequence[str], decimal_commas: bool) -> Array:
    """Each text's number or NaN. A column has one decimal mark, and at most one unit."""
    numbers = Cells(from_texts(texts)).numbers()
    if not np.isnan(numbers).any() and not decimal_commas:
        return numbers
    amounts = {n: found for n, text in enumerate(texts) if (found := _AMOUNT.fullmatch(text))}
    mark = _decimal_mark([found["digits"] for found in amounts.values()], decimal_commas)
    groups = "." if mark == "," else ","
    spelled = re.compile(rf"[-−]?([1-9]\d{{0,2}}([{groups}'’\s]\d{{3}})+|\d+)([{mark}]\d+)?")
    units = {n: (one["before"] + one["after"]).strip().lower() for n, one in amounts.items()}
    usual = [unit for unit, _ in Counter(filter(None, units.values())).most_common(1)]
    for n, found in amounts.items():
        if units[n] in ("", *usual) and spelled.fullmatch(found["digits"]):
            size = float(re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(",", "."))
            numbers[n] = -size if found["sign"] or found["digits"][0] in "-−" else size
    return numbers


def _decimal_mark(numbers: Sequence[str], decimal_commas: bool) -> str:
    """The one that most of the clear cases have. 1,299 and 1.299 are not clear."""
    votes = Counter[str]()
    for number in numbers:
        marks = re.findall("[.,]", number)
        grouped = len(set(marks)) == 1 and re.fullmatch(r"\D?[1-9]\d{0,2}([.,]\d{3})+", number)
        if marks and not grouped:
            votes[marks[-1]] += 1
    if votes[","] == votes["."]:
        return "," if decimal_commas and any("," in number for number in numbers) else "."
    return "," if votes[","] > votes["."] else "."
