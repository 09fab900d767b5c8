"""A run's folder to which several processes add episodes, with no plan made in advance.

An open episode holds a lock on a file in `.open/`, its claim, which names its checkpoint. Whoever next updates the
folder moves the checkpoint of each claim that is not locked into the run. An episode that ends and one whose process
is killed are thus recorded in the same way.
"""

import contextlib
import fcntl
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from netarena_gym.core.episode import Episode
from netarena_gym.core.files import user_path, write_whole
from netarena_gym.core.version import package_version
from netarena_gym.evaluation.folder import (
    CLAIMS,
    CONFIGURATION,
    EPISODES,
    OUTSIDE_AGENT,
    OUTSIDE_TASKS,
    RunFolder,
    read_configuration,
)
from netarena_gym.evaluation.pool import Failure, Job
from netarena_gym.evaluation.run import write_results
from netarena_gym.evaluation.suite import Suite, SuitePart
from netarena_gym.evaluation.summary import Score, short_name
from netarena_gym.serving.outside.protocol import PRIVATE_MODE

_CLAIM_NAMES = "[0-9]*.*[0-9]"
_TRIES = 2  # A seed whose emulator has failed this often is passed over, unless it is asked for.
_Key = tuple[int, int]
_RECORD: TypeAdapter[Episode | Failure] = TypeAdapter(Episode | Failure)


class _Configuration(BaseModel, extra="ignore"):
    """The content of `run.json`. A task's index is its place in `outside_tasks`, which has its part and its seed."""

    format_version: Literal[1] = 1
    package_version: str = ""
    agent: dict[str, str] = {}
    parts: list[SuitePart] = []
    outside_tasks: list[tuple[str, int]] = []


class Claim:
    """An open episode's place in a run. It lasts until `release()`, or until its process ends.

    Attributes:
        job: what to play, with its index and its repeat.
        agent: the agent's name.
    """

    def __init__(self, job: Job, agent: str, path: Path, checkpoint: Path) -> None:
        self.job, self.agent, self._path, self._checkpoint = job, agent, path, checkpoint
        self._file = path.open("wb", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._file.write(json.dumps([str(checkpoint), path.stat().st_ino]).encode())

    def save(self, record: Episode | Failure) -> None:
        """Set the record that the run gets when the claim ends."""
        try:
            write_whole(self._checkpoint, [record.model_dump_json().encode()], PRIVATE_MODE)
        except OSError:
            self._checkpoint.unlink(missing_ok=True)  # An earlier step's record must not be scored in its place.
            raise

    def release(self) -> None:
        """End the claim, so that `SharedRun.update()` stores its record."""
        self._file.close()

    def withdraw(self) -> None:
        """Take the claim back, so that the run gets no record of it."""
        with RunFolder(self._path.parents[1], wait=True):
            self._path.unlink()


class SharedRun:
    """A run's folder that outside agents' episodes are added to. It is locked only while it is read or written."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = user_path(path)
        self._claims = self.path / CLAIMS

    def check(self, agent: str | None) -> None:
        """Raise `ValueError` unless this agent's episodes can be added here. `None` stands for the run's own agent."""
        self._read_configuration(agent)

    def claim(self, part: SuitePart, seed: int | None, agent: str | None, checkpoint: Path) -> Claim:
        """Take a place in the run for one episode.

        Args:
            part: the environment and its options.
            seed: the task's seed. By default, the lowest that this part has not played and is not playing.
            agent: the agent's name. By default, the run's own.
            checkpoint: the private file in which the episode's record waits.
        """
        self.check(agent)  # Before waiting for the lock, which `netarena eval` would hold for its whole run.
        with RunFolder(self.path, wait=True) as folder:
            configuration = self._read_configuration(agent)
            taken = self._collect(folder).keys() | self._open_keys()
            part, tasks = _named(part, configuration.parts), configuration.outside_tasks
            if seed is None:
                failed = Counter(failure.index for failure in folder.failures())
                spent = {index for index, _ in taken} | {index for index in failed if failed[index] >= _TRIES}
                used = {task for index, task in enumerate(tasks) if index in spent}
                seed = next(seed for seed in itertools.count() if (part.name, seed) not in used)
            if part not in configuration.parts:
                configuration.parts.append(part)
            if (part.name, seed) not in tasks:
                tasks.append((part.name, seed))
            index = tasks.index((part.name, seed))
            repeat = next(repeat for repeat in itertools.count() if (index, repeat) not in taken)
            configuration.package_version = package_version()
            folder.write_json(CONFIGURATION, configuration.model_dump(mode="json"))
            self._claims.mkdir(exist_ok=True)
            path = self._claims / f"{index}.{repeat}"
            return Claim(part.job(seed, index, repeat), configuration.agent["name"], path, checkpoint)

    def update(self) -> tuple[int, int, int]:
        """Store every episode whose claim has ended. Return how many are scored, have no score, and are open."""
        if not self._read_configuration(None).outside_tasks:
            raise ValueError(f"{self.path} holds no episode of an outside agent")
        with RunFolder(self.path, wait=True) as folder:
            scores = self._collect(folder)
            open_keys = self._open_keys()
            return len(scores), len(_failed_keys(folder) - scores.keys() - open_keys), len(open_keys)

    def _read_configuration(self, agent: str | None) -> _Configuration:
        """Return the run's configuration, or a new one. Raise if the folder holds something else."""
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file; a run is written to a folder")
        # In this order, because a first writer makes the configuration before any episode.
        has_episodes = (self.path / EPISODES).exists() and (self.path / EPISODES).stat().st_size
        if not (self.path / CONFIGURATION).exists():
            if has_episodes:
                raise ValueError(f"{self.path} has episodes but no {CONFIGURATION}; choose another folder")
            return _Configuration(agent={"name": agent or OUTSIDE_AGENT})
        try:
            configuration = _Configuration.model_validate(read_configuration(self.path))
            known = configuration.agent["name"] if OUTSIDE_TASKS in configuration.model_fields_set else None
        except (ValueError, KeyError):
            known = None
        if known is None:
            problem = f"another command made it, or its {CONFIGURATION} is damaged"
            raise ValueError(f"episodes cannot be added to {self.path}: {problem}. Choose another folder.")
        if agent not in (None, known):
            raise ValueError(f"{self.path} holds a run of the agent {known!r}, not {agent!r}; choose another folder")
        return configuration

    def _collect(self, folder: RunFolder) -> dict[_Key, Score]:
        """Append the record of each claim that has ended, bring the results up to date, and return all scores."""
        scores = {(episode.index, episode.repeat): Score(episode) for episode in folder.recover()}
        ended = list(self._ended_claims())
        for path in ended:
            record, files = _record_of(path)
            if _key_of(path) not in scores:  # It is there if the last writer was killed right after appending it.
                folder.append(record)
                if isinstance(record, Episode):
                    scores[_key_of(path)] = Score(record)
            for file in files:
                file.unlink()
        if ended:
            self._write_results(folder, scores)
        return scores

    def _open_keys(self) -> set[_Key]:
        """Return the index and the repeat of each claim."""
        return {_key_of(path) for path in self._claims.glob(_CLAIM_NAMES)}

    def _ended_claims(self) -> Iterator[Path]:
        """Yield the claims that no process holds."""
        for path in sorted(self._claims.glob(_CLAIM_NAMES)):
            with path.open("r+b") as file, contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                yield path

    def _write_results(self, folder: RunFolder, scores: dict[_Key, Score]) -> None:
        """Sort the episodes, and write the summary and the report. Episodes that are still open are in neither."""
        folder.sort_episodes()
        configuration, tried = self._read_configuration(None), scores.keys() | _failed_keys(folder)
        name = ", ".join(dict.fromkeys(short_name(part.env) for part in configuration.parts))
        suite = Suite(name=name, episodes=len(tried), parts=tuple(configuration.parts))
        write_results(folder, suite, configuration.agent, scores.values())


def _record_of(claim: Path) -> tuple[Episode | Failure, list[Path]]:
    """Return the record of a claim that has ended, and the files to delete once it is stored."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        checkpoint, inode = json.loads(claim.read_bytes())
        if inode == claim.stat().st_ino:  # A copy of the folder must not take the checkpoint from the original.
            return _RECORD.validate_json(Path(checkpoint).read_bytes()), [claim, Path(checkpoint)]
    index, repeat = _key_of(claim)
    message = "the episode's process has ended and left no record, as when the machine restarts"
    return Failure(index=index, repeat=repeat, source="emulator", message=message), [claim]


def _failed_keys(folder: RunFolder) -> set[_Key]:
    """Return the index and the repeat of each attempt that has no score."""
    return {(failure.index, failure.repeat) for failure in folder.failures()}


def _key_of(claim: Path) -> _Key:
    """Return the index and the repeat that a claim's file is named after."""
    return int(claim.stem), int(claim.suffix[1:])


def _named(part: SuitePart, known: list[SuitePart]) -> SuitePart:
    """Return the known part with the same environment and options, or else `part` with a name that shows both."""
    for other in known:
        if (other.env, other.options) == (part.env, part.options):
            return other
    options = [(name, value) for name, value in sorted(part.options.items()) if (name, value) != ("split", "test")]
    words = [f"{name}={json.dumps(value, separators=(',', ':'), ensure_ascii=False)}" for name, value in options]
    return part.model_copy(update={"name": " ".join([short_name(part.env), *words])})
