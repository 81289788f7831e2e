"""A simulation on disk, in the raw layout of the dump that it imitates."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ordrec_cli.simulation.folder import publish, staging
from ordrec_cli.simulation.layouts import Update, write_netflix, write_ymusic
from ordrec_cli.simulation.planted import Block, PlantedModel, planted_losses
from ordrec_cli.simulation.profiles import scaled_profile


def write_simulation(
    name: str, folder: Path, scale: float, seed: int = 0, update: Update = lambda *_: None
) -> dict[str, Any]:
    """Write the look-alike in `folder`, and return the content of its SIMULATED.json."""
    model = PlantedModel(scaled_profile(name, scale), seed)
    size = model.profile.size
    losses = {"validation": np.zeros(2), "test": np.zeros(2)}

    def measured_blocks() -> Iterator[Block]:
        done = 0
        for block in model.blocks():
            for total, part in zip(losses.values(), block.parts[1:], strict=True):
                total += planted_losses(part, block.thresholds)
            yield block
            done += sum(len(part.items) for part in block.parts)
            update(f"Drew {done:,} of {size.ratings:,} ratings", done, size.ratings)

    with staging(folder) as stage:
        if model.profile.by_movie:
            write_netflix(stage, measured_blocks(), model, update)
        else:
            write_ymusic(stage, measured_blocks())
        counts = asdict(size)
        planted = {
            split: {"rmse": math.sqrt(squares / counts[split]), "nll": float(nll / counts[split])}
            for split, (squares, nll) in losses.items()
        }
        return publish(
            folder,
            {"name": name, "scale": scale, "seed": seed, "counts": counts, "planted": planted},
        )
