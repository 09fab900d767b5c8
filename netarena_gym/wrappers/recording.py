"""Keeping the episodes of any loop, in the format of `netarena eval`."""

import json
import os
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
from filelock import FileLock

from netarena_gym.core.episode import Recording, Reply, json_line

_BLOCK = 1 << 16


class RecordEpisodes(gym.Wrapper[str, str, str, str], gym.utils.RecordConstructorArgs):
    """Appends each finished episode to a JSON Lines file that `read_episodes` and `netarena export` read.

    Put it inside wrappers that change actions or observations. Several environments may share one file.

    Args:
        agent: a name to store with each episode.
    """

    def __init__(self, env: gym.Env[str, str], path: str | os.PathLike[str], agent: str = "") -> None:
        gym.utils.RecordConstructorArgs.__init__(self, path=os.fspath(path), agent=agent)
        super().__init__(env)
        if not isinstance(env.observation_space, gym.spaces.Text):
            raise ValueError("RecordEpisodes records text: put it inside wrappers that change the observation")
        self._path, self._agent = Path(path).expanduser(), agent
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.open("ab").close()  # A path that cannot be written fails now, not after the first episode.
        self._recording: Recording | None = None
        self._written = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        self._recording = None
        self._recording = Recording(self.env, seed, options)
        return self._recording.brief, self._recording.info

    def step(self, action: str) -> tuple[str, SupportsFloat, bool, bool, dict[str, Any]]:
        recording = self._recording
        if recording is None or recording.over:
            return self.env.step(action)
        turn = recording.step(Reply(action))
        if recording.over:
            self._append(json_line(recording.episode(index=self._written, agent=self._agent).model_dump_json()))
            self._written += 1
        return turn.observation, turn.reward, recording.terminated, recording.truncated, recording.info

    def _append(self, line: bytes) -> None:
        with FileLock(f"{self._path}.lock"), self._path.open("r+b") as file:
            end = file.seek(0, os.SEEK_END)
            while end:  # Back to the last whole line: a crash may have cut one short.
                start = file.seek(max(0, end - _BLOCK))
                newline = file.read(end - start).rfind(b"\n")
                end = start + newline + 1
                if newline >= 0:
                    break
            file.seek(end)
            fragment = file.read()
            file.seek(end)
            file.truncate()
            file.write(fragment + b"\n" + line if _is_whole(fragment) else line)


def _is_whole(fragment: bytes) -> bool:
    """An editor may have dropped only the last newline."""
    try:
        return bool(json.loads(fragment))
    except ValueError:
        return False
