"""The tasks that a trainer plays: those of one environment, of a list of them, or of a suite."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from netarena_gym.core.episode import unwrap
from netarena_gym.core.inputs import MIB, parse_json
from netarena_gym.core.options import validated
from netarena_gym.evaluation.pool import Environments, Job
from netarena_gym.evaluation.suite import SuitePart, as_json, interleave, load_suite, shipped_suites

Source = str | os.PathLike[str] | Mapping[str, Any]
"""An environment's name or ID, a suite's name or file, or a dict with the keys of a suite's part."""


class TaskMix:
    """An endless, numbered mix of tasks. The parts take turns in proportion to their weights.

    Args:
        env: a source of tasks, or a list of them. A source is an environment's name or ID, a suite's name or file, or
            a dict with the keys of a suite's part: `env`, `options`, `weight`, `name` and `require`.
        server: the address of a `netarena serve`, on which the options are checked.
        options: options for every part. They replace a suite's, and a dict's own replace them. `split` is `"train"`
            unless it is given, whatever a suite says.

    Raises:
        ValueError: a source or an option is unknown, or no task fits a part's options.
    """

    def __init__(self, env: Source | Sequence[Source], server: str | None = None, **options: Any) -> None:
        sources = [env] if isinstance(env, str | os.PathLike | Mapping) else list(env)
        if not sources:
            raise ValueError("the list of environments is empty")
        options = {"split": "train", **options}
        options.pop("render_mode", None)  # A trainer renders nothing.
        parts = [part for source in sources for part in _parts_of(source, options, server)]
        names = [part.name or part.env for part in parts]
        self.parts = tuple(
            part.model_copy(update={"name": name if names.count(name) == 1 else f"{name} {number}"})
            for number, (part, name) in enumerate(zip(parts, names, strict=True), 1)
        )
        self._turns = interleave(self.parts)

    def job(self, seed: int) -> Job:
        """Return the job of a number, which is also its task's seed."""
        return self._turns[seed % len(self._turns)].job(seed, index=seed)


def _parts_of(source: Source, options: Mapping[str, Any], server: str | None) -> Sequence[SuitePart]:
    """Return a source's parts with their final options, each checked by generating a task."""
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if name in shipped_suites() or Path(name).suffix == ".toml":
            return load_suite(name, options, server).parts
        source = {"env": name}
    if not isinstance(source, Mapping) or not source.get("env"):
        raise ValueError(f"a source of tasks is a name, a suite's file or a dict with the key 'env', not {source!r}")
    part = validated(SuitePart, dict(source), "key")
    required = {"kinds": list(part.require)} if part.require else {}
    part = part.model_copy(update={"options": {**required, **options, **part.options}})
    with Environments(server) as environments:
        job, env = part.job(0), unwrap(environments.get(part.env, part.options))
        env.generate(job.fitting_seed(env), job.reset_options)
    return [part]


def job_to_json(job: Job) -> str:
    """Return a job as text, which a dataset's column can hold whatever the options are."""
    return json.dumps(as_json(dataclasses.asdict(job)))


def job_from_json(text: str) -> Job:
    """Return the job that `job_to_json()` wrote."""
    try:
        fields = parse_json(text, 2 * MIB)
        return Job(**{**fields, "require": tuple(fields.get("require", ()))})
    except (ValueError, TypeError, AttributeError):
        raise ValueError(f"not a NetArena task: {str(text)[:200]!r}") from None
