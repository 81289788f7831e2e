"""Time and peak memory of `ordrec convert` on simulated files, beside pandas reading the same text.

    python benchmarks/conversion.py [csv] [netflix] [ymusic2]
    python benchmarks/conversion.py --frame [OTHER_PYTHON]

Each source is timed at its size and at a tenth of it. The CSV file has five rounds against a plain
`pandas.read_csv`. The dumps have one, and pandas only parses two columns of them, a chunk at a
time. The largest needs 7 GB in the temporary folder.

--frame times `load_ratings` on a data frame of integers, beside pandas numbering and sorting the
same rows. OTHER_PYTHON is that of another installation of ordrec, which is timed too.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
from tabulate import tabulate
from timing import ratios, run_ordrec, spread, take_turns, timed

from ordrec_cli.simulation import write_simulation
from ordrec_cli.store.data import load_data

CSV_ROWS, CSV_ROUNDS = 20_000_000, 5
FRAME_ROWS = 10_000_000
# Run in a process of its own, so that another installation can run it too
LOAD_FRAME = """
import time, numpy as np, pandas as pd
from ordrec_cli import load_ratings
n = np.random.default_rng(0).permutation({rows})
user = n // 150
frame = pd.DataFrame(dict(user=user, item=user * 7919 % 9973 + n % 150 * 101, rating=1 + n % 7 % 5))
wall, processor = time.perf_counter(), time.process_time()
{work}
print([time.perf_counter() - wall, time.process_time() - processor])
"""


def write_csv(path: Path, rows: int) -> None:
    """Distinct pairs with times, in no order."""
    duckdb.sql(
        f"SELECT n // 150 AS user, (hash(n // 150) % 9973 + n % 150 * 101) AS item, "
        f"1 + hash(n, 1) % 5 AS rating, 1100000000 + hash(n, 2) % 100000000 AS timestamp "
        f"FROM range({rows}) AS t(n) ORDER BY hash(n, 3)"
    ).write_csv(str(path))


def read_with_pandas(source: Path) -> None:
    if source.is_file():
        pd.read_csv(source)
        return
    for path in (*source.rglob("mv_*.txt"), *source.rglob("*Idx1.txt")):
        separator = "\t" if "Idx" in path.name else ","
        for _ in pd.read_csv(
            path, sep=separator, header=None, skiprows=1, usecols=[0, 1], chunksize=1 << 20
        ):
            pass


def measure(name: str, folder: Path) -> list[str]:
    tenth, whole, output, peaks = folder / "tenth", folder / "whole", folder / "data.h5", []
    for source, scale in ((tenth, 0.1), (whole, 1)):
        if name == "csv":
            write_csv(source, round(CSV_ROWS * scale))
        else:
            write_simulation(name, source, scale)

    def convert(source: Path) -> float:
        seconds, peak = run_ordrec("convert", source, "-o", output)
        peaks.append(peak)
        return seconds

    contenders = {
        "tenth": lambda: convert(tenth),
        "whole": lambda: convert(whole),
        "pandas": timed(lambda: read_with_pandas(whole)),
    }
    seconds = take_turns(contenders, CSV_ROUNDS if name == "csv" else 1)
    ratings = sum(map(len, load_data(output).splits.values()))
    shares = (spread(ratios(seconds["whole"], seconds[other]), 1) for other in ("pandas", "tenth"))
    return [name, f"{ratings:,}", spread(seconds["whole"], 1), f"{max(peaks) / 1e9:.2f}", *shares]


def headline(rounds: int = 3) -> dict[str, list[float]]:
    """The whole command's time ÷ that of pandas' call alone, in each round."""
    with tempfile.TemporaryDirectory() as folder:
        write_csv(source := Path(folder, "ratings.csv"), CSV_ROWS)
        contenders = {
            "ours": lambda: run_ordrec("convert", source, "-o", Path(folder, "data.h5"))[0],
            "pandas": timed(lambda: read_with_pandas(source)),
        }
        seconds = take_turns(contenders, rounds)
    return {"Converting a CSV ÷ `pandas.read_csv`": ratios(seconds["ours"], seconds["pandas"])}


def compare_frames(other_pythons: list[str]) -> None:
    by_hand = "frame.apply(lambda c: pd.factorize(c, sort=True)[0]).sort_values(['user', 'item'])"
    runs = [("ordrec", sys.executable, "load_ratings(frame)"), ("pandas", sys.executable, by_hand)]
    runs += [("other ordrec", python, "load_ratings(frame)") for python in other_pythons]
    rows = []
    for name, python, work in runs:
        script = LOAD_FRAME.format(rows=FRAME_ROWS, work=work)
        # -P keeps the current folder off the path, so that each Python finds its own ordrec.
        rows.append([name, *json.loads(subprocess.check_output([python, "-P", "-c", script]))])
        rows[-1] += [rows[-1][1] / rows[0][1], rows[-1][2] / rows[0][2]]
    headers = ["Loader", "Seconds", "CPU seconds", "Seconds ÷ ordrec", "CPU ÷ ordrec"]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".2f"))


def main() -> None:
    if sys.argv[1:2] == ["--frame"]:
        compare_frames(sys.argv[2:])
        return
    rows = []
    for name in sys.argv[1:] or ("csv", "netflix", "ymusic2"):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(name, Path(folder)))
        print(*rows[-1], file=sys.stderr)
    headers = ["Source", "Ratings", "Seconds", "Peak GB", "÷ pandas", "÷ a tenth"]
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
