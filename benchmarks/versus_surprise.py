"""An epoch of our SVD++ and OrdRec beside Surprise's SVD++: MovieLens-small, f = 20, one thread."""

import pandas as pd
import surprise
from tabulate import tabulate
from timing import epochs_of, ratios, shipped_data, spread, started_model, take_turns, timed

FACTORS, ROUNDS, SURPRISE_EPOCHS = 20, 7, 2


def main() -> None:
    data = shipped_data("movielens-small")
    train = data.train
    frame = pd.DataFrame({"u": train.users, "i": train.items, "r": data.scale.points[train.levels]})
    reader = surprise.Reader(rating_scale=(0.5, 5))
    trainset = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()

    def surprise_fit(epochs: int) -> float:
        algorithm = surprise.SVDpp(n_factors=FACTORS, n_epochs=epochs, cache_ratings=True)
        return timed(lambda: algorithm.fit(trainset))()

    def surprise_epoch() -> float:
        return (surprise_fit(SURPRISE_EPOCHS) - surprise_fit(0)) / SURPRISE_EPOCHS  # less set-up

    peer = f"Surprise {surprise.__version__} SVD++"
    models = [started_model(data, model=name, factors=FACTORS) for name in ("svdpp", "ordrec")]
    contenders = {peer: surprise_epoch, **{m.title: epochs_of(m, threads=1) for m in models}}
    seconds = take_turns(contenders, ROUNDS)
    rows = [
        [name, spread([1000 * t for t in times], 1), spread(ratios(seconds[peer], times), 0)]
        for name, times in seconds.items()
    ]
    print(f"{len(train):,} ratings; median (least–most) of {ROUNDS} rounds")
    print(tabulate(rows, ["Model", "ms an epoch", "Times faster"], tablefmt="github"))


if __name__ == "__main__":
    main()
