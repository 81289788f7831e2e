"""A search's grids, laid out for shading.

They become HTML tables, not drawings: a search can have dozens, and each would take matplotlib a
tenth of a second.
"""

from dataclasses import dataclass
from itertools import groupby

from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.experiment.results import Search, Trial
from ordrec_cli.report.table import figure


@dataclass(frozen=True)
class HeatCell:
    text: str
    status: str
    chosen: bool
    merit: float  # from 0 for the worst finished trial of its grid to 1 for the best


@dataclass(frozen=True)
class HeatMap:
    round: int
    type: str
    penalties: list[str]
    rows: list[tuple[str, list[HeatCell | None]]]  # by rate; None where the budget ran out


def heat_maps(search: Search) -> list[HeatMap]:
    trials = [trial for trial in search.trials if trial.rate is not None]
    return [
        _heat_map(list(grid), search.metric)
        for _, grid in groupby(trials, lambda trial: (trial.round, trial.type))
    ]


def _heat_map(grid: list[Trial], metric: str) -> HeatMap:
    finished = [t.score for t in grid if t.status == "finished" and t.score is not None]
    ranked = sorted(finished, key=METRICS[metric].loss)

    def shaded(trial: Trial) -> HeatCell:
        if trial.score is None:
            return HeatCell("diverged", trial.status, trial.chosen, 0)
        merit = 0.0
        if trial.status == "finished":
            best, worst = ranked[0], ranked[-1]
            merit = 1 if best == worst else (trial.score - worst) / (best - worst)
        return HeatCell(figure(metric, trial.score), trial.status, trial.chosen, merit)

    cells = {(trial.rate or 0, trial.penalty or 0): shaded(trial) for trial in grid}
    rates, penalties = (sorted(set(axis)) for axis in zip(*cells, strict=True))
    return HeatMap(
        grid[0].round,
        grid[0].type,
        [f"{penalty:g}" for penalty in penalties],
        [(f"{rate:g}", [cells.get((rate, penalty)) for penalty in penalties]) for rate in rates],
    )
