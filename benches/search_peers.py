"""Random search and Optuna's TPE on a grid, for benches/search.py, which installs Optuna.

Reads a list of trials as JSON, and writes each peer's winning row for each, or null.
"""

import json
import math
import random
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import optuna


@dataclass
class Trial:
    axes: list[list[float | str]]
    costs: list[float]
    delays: list[float]
    limit: float
    noise: float
    seed: int
    runs: int
    readings: dict[int, list[tuple[float, float]]] = field(default_factory=dict)

    def run(self, row: int, dice: random.Random) -> tuple[float, float]:
        cost, delay = (
            value[row] * math.exp(dice.gauss(0, self.noise)) for value in (self.costs, self.delays)
        )
        self.readings.setdefault(row, []).append((cost, delay))
        return cost, delay

    def winner(self) -> int | None:
        """The lowest mean cost among the rows whose mean delay is within the limit."""
        means = {
            row: [statistics.fmean(each) for each in zip(*runs, strict=True)]
            for row, runs in self.readings.items()
        }
        within = [row for row in means if means[row][1] <= self.limit]
        return min(within, key=lambda row: means[row][0], default=None)


def at_random(trial: Trial) -> int | None:
    dice = random.Random(trial.seed)
    for row in dice.sample(range(len(trial.costs)), min(trial.runs, len(trial.costs))):
        trial.run(row, dice)
    return trial.winner()


def by_tpe(trial: Trial) -> int | None:
    """Numbers are searched by rank. A combination that the grid lacks costs no run."""
    dice, rows = random.Random(trial.seed), {tuple(values): row for row, values in enumerate(trial.axes)}
    levels = [
        sorted(set(column), key=lambda value: (isinstance(value, str), value))
        for column in zip(*trial.axes, strict=True)
    ]
    sampler = optuna.samplers.TPESampler(
        seed=trial.seed, constraints_func=lambda done: [done.user_attrs["excess"]]
    )
    study, runs = optuna.create_study(sampler=sampler), 0

    def suggest(asked: optuna.Trial, name: str, values: Sequence[float | str]) -> float | str:
        if isinstance(values[-1], str):
            return values[int(str(asked.suggest_categorical(name, range(len(values)))))]
        return values[int(asked.suggest_int(name, 0, len(values) - 1))]

    for _ in range(10 * trial.runs):
        asked = study.ask()
        row = rows.get(tuple(suggest(asked, str(at), values) for at, values in enumerate(levels)))
        cost, delay = (max(trial.costs), max(trial.delays)) if row is None else trial.run(row, dice)
        asked.set_user_attr("excess", math.log(delay / trial.limit))
        study.tell(asked, math.log(cost))
        runs += row is not None
        if runs == trial.runs:
            break
    return trial.winner()


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    json.dump(
        [[peer(Trial(**each)) for peer in (at_random, by_tpe)] for each in json.load(sys.stdin)], sys.stdout
    )
