"""Reading a run that someone has written: its episodes, its configuration, and what it left unscored."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from netarena_gym.core.episode import Episode
from netarena_gym.core.files import user_path
from netarena_gym.core.inputs import RefusedInputError
from netarena_gym.core.options import Options
from netarena_gym.evaluation.folder import CLAIMS, CONFIGURATION, EPISODES, RunFolder, read_configuration, read_episodes
from netarena_gym.evaluation.pool import Failure

DEFAULT_RULES = Options().model_dump(include={"max_steps", "strict"})


def rules_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that decide how a given task is played and graded, with their defaults filled in."""
    return {name: options.get(name, default) for name, default in DEFAULT_RULES.items()}


class _Part(BaseModel):
    """What readers need of a part in `run.json`."""

    name: str = ""
    env: str = ""
    options: dict[str, Any] = {}


class _Configuration(BaseModel):
    """What readers need of `run.json`. `episodes` is 0 if no number was planned, and only a search has `sizes`."""

    agent: dict[str, Any] = {}
    episodes: int = 0
    repeats: int = 1
    parts: tuple[_Part, ...] = ()
    sizes: dict[str, Any] | None = None


class StoredRun:
    """A run's folder or a file of episodes, opened for reading. It takes no lock, so the run may go on meanwhile.

    Attributes:
        name: the path as it was given, for messages.
        file: the file of episodes.
        agent: the name of the agent that it was started for, or `""` if it has no `run.json` that names one.
        is_search: whether `weakspots` wrote it.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        given = user_path(path)
        self.file = given / EPISODES if given.is_dir() else given
        if not self.file.is_file():
            inside = sorted(found.parent for found in given.glob(f"*/{EPISODES}"))
            hint = f", but it holds runs, such as {inside[0]}" if inside else f": there is no {self.file}"
            raise ValueError(f"{self.name} is not a run{hint}")
        self._folder = self.file.parent if self.file.name == EPISODES else None
        self._configuration = self._read_configuration()
        self.agent = str(self._configuration.agent.get("name", ""))
        self.is_search = self._configuration.sizes is not None

    def episodes(self) -> Iterator[Episode]:
        """Yield the scored episodes, in the file's order.

        A doubled line of a run counts once, as in its summary. In a bare file, several episodes may have one number.
        """
        seen = set()
        for episode in read_episodes(self.file):
            if (key := (episode.index, episode.repeat)) not in seen or not self._configuration.parts:
                seen.add(key)
                yield episode

    def failures(self) -> list[Failure]:
        """Return the attempts that have no score."""
        return RunFolder(self._folder).failures() if self._folder else []

    def identity(self, agent: str) -> dict[str, Any]:
        """Return the name of an agent that played here, with its settings if the run records them."""
        return {**(self._configuration.agent if agent == self.agent else {}), "name": agent}

    def reward_option(self, episode: Episode) -> dict[str, Any]:
        """Return the option `reward` with which an episode was played, or `{}`. Episodes do not store it."""
        for part in self._configuration.parts:
            if (part.name, part.env) == (episode.part, episode.env) and "reward" in part.options:
                return {"reward": part.options["reward"]}
        return {}

    def unscored(self, scored: set[tuple[int, int]]) -> int:
        """Return how many episodes were planned or begun, and are not among the indexes and repeats in `scored`."""
        tried = {f"{failure.index}.{failure.repeat}" for failure in self.failures()}
        tried.update(claim.name for claim in (self._folder.glob(f"{CLAIMS}/*.*") if self._folder else ()))
        tried.difference_update(f"{index}.{repeat}" for index, repeat in scored)
        return max(len(tried), self._configuration.episodes * self._configuration.repeats - len(scored))

    def _read_configuration(self) -> _Configuration:
        """Read `run.json`, if there is one."""
        path = self.file.with_name(CONFIGURATION)
        if self._folder is None or not path.exists():
            return _Configuration()
        try:
            return _Configuration.model_validate(read_configuration(self._folder))
        except RefusedInputError as error:
            raise ValueError(f"{path} is {error}") from None
        except ValueError as error:
            reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise ValueError(f"{path} is damaged ({reason})") from None
