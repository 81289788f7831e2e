"""Surprise's SVD as the outside row of study.yaml. Copy this script for any other tool.

    ordrec reproduce study --write-parts out/study/parts
    python -m ordrec_cli.configs.surprise_svd out/study/parts

It needs the extra `surprise`, and writes surprise-svd.csv beside each test.csv. Like our models,
the SVD chooses its epochs on validation, as well as its penalty, and is then fitted on both parts.
"""

import csv
import sys
from itertools import product
from pathlib import Path
from typing import Any

import surprise

FACTORS, EPOCHS, PENALTIES = 50, (10, 20, 40, 80), (0.02, 0.1)
Rows = list[tuple[str, str, float]]


def read(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["user"], row["item"], float(row["rating"])) for row in csv.DictReader(file)]


def fit(rows: Rows, epochs: int, penalty: float) -> Any:
    ratings = [rating for _, _, rating in rows]
    data = surprise.Dataset(surprise.Reader(rating_scale=(min(ratings), max(ratings))))
    model = surprise.SVD(n_factors=FACTORS, n_epochs=epochs, reg_all=penalty, random_state=0)
    return model.fit(data.construct_trainset([(*row, None) for row in rows]))


def predict(folder: Path) -> None:
    train, validation, test = (read(folder / f"{n}.csv") for n in ("train", "validation", "test"))
    epochs, penalty = min(
        product(EPOCHS, PENALTIES),
        key=lambda pair: surprise.accuracy.rmse(fit(train, *pair).test(validation), verbose=False),
    )
    model = fit(train + validation, epochs, penalty)
    with (folder / "surprise-svd.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(user, item, model.predict(user, item).est) for user, item, _ in test]
        csv.writer(file).writerows([("user", "item", "prediction"), *rows])
    print(f"{folder}: {epochs} epochs, penalty {penalty}", file=sys.stderr)


if __name__ == "__main__":
    tests = sorted(Path(sys.argv[1]).glob("*/*/test.csv")) if len(sys.argv) == 2 else []
    for path in tests or sys.exit(__doc__):
        predict(path.parent)
