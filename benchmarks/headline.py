"""The main measures of speed, as ratios to a peer in the same run, with their range over rounds.

    python benchmarks/headline.py [--libmf MF_TRAIN] [--jester FILE] [--release ORDREC] [PART...]

`--release` is the program `ordrec` in another virtual environment. A part whose peer is not given
is left out. The cache keeps LIBMF's settings and the fitted models for the next run.
"""

import argparse
from pathlib import Path

import bayes_release
import conversion
import ranker_speed
import speed
import time_to_accuracy
from timing import spread

from ordrec_cli import _kernels
from ordrec_cli.system import machine


def parts(given: argparse.Namespace) -> dict:
    def beside_release(case: str, rounds: int) -> dict[str, list[float]]:
        python = given.release.with_name("python")
        found = ranker_speed.rows(python, [case], rounds, given.scale, given.cache / "ranker")
        return {f"{title} ÷ the release's": ratios for title, ratios in found.items()}

    libmf, accuracy = given.libmf, given.cache / "time-to-accuracy"
    return {
        "epochs": libmf and (lambda: speed.quick_ratios(libmf)),
        "accuracy": libmf and (lambda: time_to_accuracy.headline(libmf, given.jester, accuracy)),
        "conversion": conversion.headline,
        "bayes": given.release and (lambda: bayes_release.measure(given.release)),
        "ranker": given.release and (lambda: beside_release("small", 3)),
        "all-users": given.release and (lambda: beside_release("all-users", 3)),
        "large-ranker": given.release and (lambda: beside_release("large", 1)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    for name in ("--libmf", "--jester", "--release"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--cache", type=Path, default=Path("out"))
    parser.add_argument("--scale", type=float, default=1, help="of Y!Music-II, for large-ranker")
    given = parser.parse_args()
    known = parts(given)
    if strange := set(given.parts) - set(known):
        parser.error(f"There is no part {strange.pop()}, only {', '.join(known)}.")
    print(_kernels.describe(), machine.describe())
    for name in given.parts or known:
        if not known[name]:
            print(f"{name}: left out, as its peer is not given")
            continue
        for title, ratios in known[name]().items():
            print(f"{title}: {spread(ratios, 2)} in {len(ratios)} round(s)", flush=True)


if __name__ == "__main__":
    main()
