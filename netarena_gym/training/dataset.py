"""The dataset files from which verl and SkyRL take their tasks."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from netarena_gym.core.episode import json_line
from netarena_gym.core.messages import build_chat
from netarena_gym.evaluation.pool import Job
from netarena_gym.training.adapter import seeds, system_text
from netarena_gym.training.tasks import Source, TaskMix, job_from_json, job_to_json

NAME = "netarena"
"""The name of verl's agent loop and of SkyRL's environment."""


def write_dataset(
    path: str | os.PathLike[str],
    env: Source | Sequence[Source],
    tasks: int = 10_000,
    *,
    seed: int = 0,
    system_prompt: str | None = None,
    server: str | None = None,
    **options: Any,
) -> str:
    """Write a dataset for verl or SkyRL, with one task in each row. No network is started.

    Args:
        path: the file to write, whose name ends in `.jsonl`.
        env: an environment's name or ID, a suite's name or file, a dict with the keys of a suite's part, or a list of
            them.
        tasks: the number of rows.
        seed: the first task's seed.
        system_prompt: a system message to put before each brief.
        server: the address of a `netarena serve` that is to run the environments.
        options: the environments' options. `split` is `"train"` unless it is given.

    Returns:
        The file's absolute path, which also holds in Ray's workers.
    """
    file = Path(path).absolute()
    if file.suffix != ".jsonl":
        raise ValueError(f"the dataset is written as JSON Lines, so its name must end in .jsonl: {file.name!r}")
    numbers, system, mix = seeds(seed, tasks), system_text(system_prompt), TaskMix(env, server, **options)
    lines = [json_line(json.dumps(_row(mix.job(number), system, server))) for number in numbers]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(b"".join(lines))
    return str(file)


def _row(job: Job, system: str | None, server: str | None) -> dict[str, Any]:
    """Return a job's row. Its user message is empty, since the brief is known only when the episode starts."""
    return {
        "prompt": build_chat("", system=system),
        "data_source": job.part,
        "netarena_job": job_to_json(job),
        "netarena_server": server or "",
        "env_class": NAME,  # SkyRL reads this column, and verl the rest.
        "agent_name": NAME,
        "reward_model": {"style": "rule", "ground_truth": ""},
        "extra_info": {"index": job.index},
    }


def read_row(row: Mapping[str, Any]) -> tuple[Job, str | None]:
    """Return a row's job, and the server that is to run it, if any."""
    if not row.get("netarena_job"):
        raise ValueError("the dataset's row has no 'netarena_job': write the dataset with write_dataset()")
    return job_from_json(row["netarena_job"]), row.get("netarena_server") or None
