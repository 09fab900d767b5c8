"""What an evaluation callback logs, and which checkpoint it keeps."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from netarena_gym.evaluation.statistics import Z, wilson

Result = Mapping[str, Any]
"""An episode's result, as `EpisodeState.result()` gives it."""
SAFE_SUCCESS = "safe_success"
TERMS = ("correctness", "safety", "latency", "format")
"""The terms of the reward, which a trainer's results hold beside those fields."""


def term_of(result: Result, term: str) -> float:
    """Return one of `TERMS` of an episode's reward, or for `SAFE_SUCCESS` its sparse reward."""
    return float(result["is_success"] and result["is_safe"] if term == SAFE_SUCCESS else result[term])


def measures(results: Sequence[Result]) -> dict[str, list[float]]:
    """Return each episode's value of each figure that is logged, by the figure's name.

    A value that an episode lacks is left out, and so is a figure that no episode has.
    """
    values = {
        "success_rate": [result["is_success"] for result in results],
        "safe_rate": [result["is_safe"] for result in results],
        "safe_success_rate": [term_of(result, SAFE_SUCCESS) for result in results],
        "cause_fixed_rate": [result["is_cause_fixed"] for result in results],
        "diagnosis": [result.get("diagnosis") for result in results],
        "changes": [result["changes"] for result in results],
        "commands": [result["commands"] for result in results],
        "reward": [result["reward"] for result in results],
    }
    known = {name: [value for value in each if value is not None] for name, each in values.items()}
    return {name: each for name, each in known.items() if each}


def figures(results: Sequence[Result], planned: int) -> dict[str, float]:
    """Return what a callback logs: each rate and mean, with the ends of its 95% confidence interval.

    Rates get Wilson's interval, and means the normal one. `planned` is the number of episodes, scored or not.
    """
    logged: dict[str, float] = {"episodes": len(results), "unscored": planned - len(results)}
    if not results:
        return logged
    for name, values in measures(results).items():
        value, low, high = wilson(fmean(values), len(values)) if name.endswith("_rate") else _mean(values)
        logged |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return logged


def _mean(values: Sequence[float]) -> tuple[float, float, float]:
    """Return the mean, and the ends of its normal 95% interval."""
    half_width = Z * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    return fmean(values), fmean(values) - half_width, fmean(values) + half_width


class BestCheckpoint:
    """The best checkpoint so far, in a folder with its figures.

    Args:
        folder: where the checkpoint is saved, with its figures in `netarena.json`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / "netarena.json"
        self._best: Mapping[str, float] | None = None

    def resume(self) -> None:
        """Take up the figures that an earlier run stored, so that a worse model does not replace its best."""
        if self._file.exists():
            self._best = json.loads(self._file.read_text())

    def is_beaten_by(self, logged: Mapping[str, float]) -> bool:
        """Return whether the figures in `logged` are the best so far."""
        return bool(logged["episodes"]) and (self._best is None or _rank(logged) > _rank(self._best))

    def save_if_better(self, step: int, logged: Mapping[str, float], save: Callable[[Path], object]) -> None:
        """If the figures in `logged` are the best so far, call `save` with the folder, and store them there."""
        if self.is_beaten_by(logged):
            self._folder.mkdir(parents=True, exist_ok=True)
            save(self._folder)
            self._best = {"step": step, **logged}
            self._file.write_text(json.dumps(self._best, indent=2))


def _rank(logged: Mapping[str, float]) -> tuple[float, float]:
    """Return the key by which checkpoints are compared: safe success decides, and the mean reward breaks ties."""
    return logged["safe_success_rate"], logged["reward"]
