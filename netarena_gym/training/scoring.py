"""What an evaluation callback logs, and which checkpoint it keeps."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from netarena_gym.evaluation.statistics import Z, wilson


class Played(NamedTuple):
    success: bool
    safe: bool
    commands: int
    reward: float


def figures(episodes: Sequence[Played], planned: int) -> dict[str, float]:
    """Rates with Wilson's interval, and means with the normal one, all at 95%."""
    logged: dict[str, float] = {"episodes": len(episodes), "unscored": planned - len(episodes)}
    if not episodes:
        return logged
    estimates: dict[str, tuple[float, float, float]] = {
        "success_rate": wilson(fmean(episode.success for episode in episodes), len(episodes)),
        "safe_rate": wilson(fmean(episode.safe for episode in episodes), len(episodes)),
        "safe_success_rate": wilson(fmean(episode.success and episode.safe for episode in episodes), len(episodes)),
        "commands": _mean([episode.commands for episode in episodes]),
        "reward": _mean([episode.reward for episode in episodes]),
    }
    for name, (value, low, high) in estimates.items():
        logged |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return logged


def _mean(values: Sequence[float]) -> tuple[float, float, float]:
    reach = Z * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    return fmean(values), fmean(values) - reach, fmean(values) + reach


class BestSoFar:
    """The figures of the best checkpoint, kept beside it. Safe success decides, and the mean reward breaks ties."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = folder / "netarena.json"
        self._best: Mapping[str, float] | None = None

    def resume(self) -> None:
        if self._file.exists():
            self._best = json.loads(self._file.read_text())

    def is_beaten_by(self, logged: Mapping[str, float]) -> bool:
        return bool(logged["episodes"]) and (self._best is None or _merit(logged) > _merit(self._best))

    def record(self, step: int, logged: Mapping[str, float]) -> None:
        self._best = {"step": step, **logged}
        self._file.write_text(json.dumps(self._best, indent=2))


def _merit(logged: Mapping[str, float]) -> tuple[float, float]:
    return logged["safe_success_rate"], logged["reward"]
