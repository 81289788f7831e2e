"""Each model's test RMSE with default settings, over that of `biases`, on real and odd data.

    python benchmarks/defaults.py movielens-small insteval movietweetings=PATH jester=PATH

The odd shapes are always run. Every model is fitted on the train split.
"""

import argparse
import sys
from pathlib import Path

from tabulate import tabulate
from timing import shipped_data

from ordrec_cli.evaluation.scoring import evaluate
from ordrec_cli.models import MODELS, resolve_settings
from ordrec_cli.training.fitting import fit_model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import odd_shapes

ODD_SHAPES = {
    "One rating per user": odd_shapes.one_rating_each,
    "95% at the top level": odd_shapes.nearly_all_top,
    "One user with 200,000": odd_shapes.one_heavy_user,
    "100 levels, mostly round": odd_shapes.round_values,
}


def data_sets(words):
    for title, make in ODD_SHAPES.items():
        yield title, make(seed=100)  # not the ratings on which defaults were chosen
    for name, _, path in (word.partition("=") for word in words):
        yield name, shipped_data(name, Path(path) if path else None)


def rmse(data, model, threads):
    alone = {"use": "none"} if model == "bayes-ordrec" else {}  # the others see only ratings
    trained = fit_model(data, resolve_settings({"model": model, **alone}), threads=threads)
    return evaluate(trained, data, threads=threads).metrics["rmse"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", metavar="NAME[=PATH]")
    parser.add_argument("--models", default=",".join(name for name in MODELS if name != "biases"))
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    models, rows = given.models.split(","), []
    for title, data in data_sets(given.experiments):
        baseline = rmse(data, "biases", given.threads)
        ratios = [rmse(data, model, given.threads) / baseline for model in models]
        rows.append([title, baseline, *ratios])
        print(title, *(f"{value:.4f}" for value in rows[-1][1:]), file=sys.stderr)
    titles = [MODELS[model].title for model in models]
    print(tabulate(rows, ["Data", "RMSE of biases", *titles], "github", floatfmt=".4f"))
