"""What the ranker adds to training at the paper's sizes, on simulated ratings with times.

python benchmarks/choice_scaling.py netflix|ymusic2 [SCALE]
"""

import sys
import threading
import time
from dataclasses import replace

import numpy as np
import psutil

import ordrec_cli
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.simulation import simulate_dataset
from ordrec_cli.system import machine
from ordrec_cli.training.ranking import with_ranker


def main(name: str, scale: str = "1") -> None:
    data = simulate_dataset(name, float(scale))
    times = np.random.default_rng(0).integers(10**9, size=len(data.train), dtype=np.uint32)
    data = replace(data, train=replace(data.train, columns=RatingColumns(times)))
    trained = ordrec_cli.fit(data, epochs=2, choice="none").trained
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.05):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    started, used = time.perf_counter(), time.process_time()
    choice = with_ranker(trained, "blend", data, None, machine.cores(), lambda *_: None).ranker
    seconds, used = time.perf_counter() - started, time.process_time() - used
    done.set()
    rank = choice.facts(data.scale)["factors"]
    print(f"SIMULATED {name}, {len(data.train):,} ratings, rank {rank}")
    print(f"{seconds:.0f} s, or {used:.0f} s of processor time")
    print(f"Peak memory {max(sizes) / 1e9:.1f} GB, from {sizes[0] / 1e9:.1f} GB before")


if __name__ == "__main__":
    main(*sys.argv[1:])
