"""The metadata of older files, one format at a time."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

import h5py
import numpy as np

from ordrec_cli.store.arrays import read_array

Metadata = Mapping[str, str | bytes]  # JSON


def kind_of_format_1(file: h5py.File) -> str:
    """What the file holds, or nothing if another program wrote it."""
    kind = str(file.attrs["kind"]) if "kind" in list(file.attrs) else ""
    return kind.removeprefix("ordrec ") if kind.startswith("ordrec ") else ""


def metadata_of_format_1(file: h5py.File) -> Metadata:
    """Format 1 has the arrays of format 2, less those that are optional. Its metadata differs.

    That lay in attributes, with the fingerprints as bare text.
    """
    attributes = file.attrs
    in_json = ("origin", "settings", "history", "data_paths", "progress")
    metadata = {name: attributes[name] for name in in_json if name in attributes}
    for name in ("fingerprint", "data_fingerprint"):
        if name in attributes:
            metadata[name] = json.dumps(str(attributes[name]))
    if "settings" in metadata:
        settings = json.loads(metadata["settings"])
        if settings["model"] in ("svdpp", "rbm", "multimf", "ordrec"):  # which had no such start
            metadata["settings"] = json.dumps({**settings, "shrunk_biases": False})
        if settings["model"] == "bayes-ordrec":  # which kept samples, of the ratings alone
            metadata["settings"] = json.dumps({**settings, "use": [], "keep_samples": True})
    metadata["time_problem"] = json.dumps(
        "This data was stored in format 1, which has no times. Convert its source again"
    )
    return metadata


def metadata_of_format_2(file: h5py.File, metadata: Metadata) -> Metadata:
    """Format 2 has one choice model, and only its summary tells how the ratings were read."""
    added: dict[str, Any] = {}
    if "origin" in metadata:
        origin = json.loads(metadata["origin"])
        summary = origin["summary"]
        values: Any = read_array(file, "scale/values", np.float64) if "scale/values" in file else []
        paths = re.findall(r"^Columns of (.+?): (?:user|item) = ", "\n".join(summary), re.M)
        for path in sorted(paths, key=len, reverse=True):
            summary = [line.replace(path, PureWindowsPath(path).name) for line in summary]
        # A user's own netflix.csv has a dump's name too, but its summary lists its columns.
        origin["from_dump"] = origin["name"] in ("netflix", "ymusic") and not paths
        added = {"origin": origin | {"summary": summary}, "rules": _rules(summary, [*values])}
    if "history" in metadata:
        added["histories"] = {"rated": [], "whole": False}  # until `with_choice_ratings`
    if "features" in metadata:
        added["features"] = json.loads(metadata["features"])
        for grouping in added["features"]["groupings"]:
            grouping["entity"] = grouping.pop("owner")
    if "choice" in metadata:
        added["choice"] = {"ranker": "choice", "settings": json.loads(metadata["choice"])}
    return {**metadata, **{name: json.dumps(value) for name, value in added.items()}}


def _rules(summary: Sequence[str], values: Sequence[float]) -> dict[str, Any]:
    """The summary names the rule for duplicates only if there were any."""
    text, rules = "\n".join(summary), dict[str, Any]()
    if re.search(r"^Dropped .* duplicate .* the highest\.$", text, re.M):
        rules["duplicates"] = "highest"
    if found := re.search(r"after rounding to multiples of (\S+)\.$", text, re.M):
        multiples = np.divide(values, float(found[1]))
        if np.allclose(multiples, np.rint(multiples), 0, 1e-9):  # or its digits were cut short
            rules["step"] = float(found[1])
    if found := re.search(r"^Left out .* whose rating is (.+)\.$", text, re.M):
        rules["missing"] = [code[1:-1] for code in re.findall(r"'[^']*'", found[1])]
    return rules
