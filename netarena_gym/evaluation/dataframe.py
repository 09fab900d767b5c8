"""Runs as a pandas dataframe."""

import os
from typing import TYPE_CHECKING, Any

from netarena_gym.core.episode import Episode
from netarena_gym.core.extras import require_extra
from netarena_gym.evaluation.stored import StoredRun, rules_of
from netarena_gym.evaluation.summary import Score

if TYPE_CHECKING:
    import pandas

# The types are fixed, so that a figure which no episode records is still a column of numbers. Those with a capital,
# and "boolean" and "string", can hold a missing value. A seed may be too large for any of them.
_COLUMNS = {
    "run": "string",
    "agent": "string",
    "index": "int64",
    "repeat": "int64",
    "env": "string",
    "part": "string",
    "seed": "object",
    "task_id": "string",
    "level": "int64",
    "kinds": "object",
    "split": "string",
    "strict": "bool",
    "max_steps": "int64",
    "success": "bool",
    "safe": "bool",
    "safe_success": "bool",
    "cause_fixed": "boolean",
    "diagnosis": "Float64",
    "failure_mode": "string",
    "reward": "float64",
    "steps": "int64",
    "commands": "int64",
    "changes": "Int64",
    "seconds": "float64",
    "agent_seconds": "float64",
    "prompt_tokens": "Int64",
    "completion_tokens": "Int64",
    "reasoning_tokens": "Int64",
    "cached_tokens": "Int64",
    "cache_write_tokens": "Int64",
    "cost": "Float64",
    "package_version": "string",
    "frr_version": "string",
}


def read_dataframe(*runs: str | os.PathLike[str]) -> "pandas.DataFrame":
    """Read runs into a pandas dataframe, with a row for each scored episode. It needs the extra `pandas`.

    Args:
        runs: one or more run folders, or files of episodes.

    Returns:
        Each episode's run, agent, task, outcome, latency, token counts and cost, without its texts. What was not
        recorded is `pandas.NA`.
    """
    require_extra("pandas", "pandas")
    import pandas

    if not runs:
        raise ValueError("give at least one run")
    rows = [_row(run, episode) for run in map(StoredRun, runs) for episode in run.episodes()]
    return pandas.DataFrame(
        {name: pandas.Series([row[name] for row in rows], dtype=kind) for name, kind in _COLUMNS.items()}
    )


def _row(run: StoredRun, episode: Episode) -> dict[str, Any]:
    """Return an episode's figures, by the names of their columns."""
    score = Score(episode)
    return {
        **vars(score),
        **rules_of(episode.options),
        **episode.model_dump(include={"agent", "seed", "split"}),
        "run": run.name,
        "failure_mode": score.mode,
        "steps": len(episode.turns),
    }
