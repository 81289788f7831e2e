"""For `make simulated`: did a reproduction use exactly the ratings and splits that were planted?"""

import json
import sys
from pathlib import Path

from planted import labelled_rows

from ordrec_cli.simulation import simulate_dataset
from ordrec_cli.store.data import load_data


def check(folder):
    marker = json.loads((folder / "raw/SIMULATED.json").read_text())
    planted = simulate_dataset(marker["name"], marker["scale"], marker["seed"])
    (results,) = json.loads((folder / "results.json").read_text())["experiments"].values()
    reported = results["statistics"]
    conversions = map(load_data, folder.glob(".ordrec-cache/*.data.h5"))
    used = next(data for data in conversions if data.fingerprint == reported["fingerprint"])
    counts = {"users": reported["users"], "items": reported["items"], **reported["ratings"]}
    assert counts == marker["counts"]
    for name, split in planted.splits.items():
        assert labelled_rows(used, used.splits[name]) == labelled_rows(planted, split), name
    assert reported["origin"]["simulated"]
    assert results["published"] is None
    assert not any(cell["problem"] for cell in results["cells"])


if __name__ == "__main__":
    check(Path(sys.argv[1]))
    print(f"{sys.argv[1]}: counts and splits are as planted.")
