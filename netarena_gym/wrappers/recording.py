"""Keeping the episodes of any loop, in the format of `netarena eval`."""

import contextlib
import os
from typing import Any, SupportsFloat

import gymnasium as gym
from filelock import FileLock

from netarena_gym.core.episode import Recording, json_line
from netarena_gym.core.episode_snapshot import EpisodeSnapshot, snapshot_in
from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.files import end_with_whole_line, user_path
from netarena_gym.core.messages import Reply
from netarena_gym.wrappers.branching import info_after, stepwise


class RecordEpisodes(gym.Wrapper[str, str, str, str], gym.utils.RecordConstructorArgs):
    """A wrapper that appends each finished episode to a file that `read_episodes` and `netarena export` read.

    Put it inside wrappers that change actions or observations.

    Args:
        env: the environment to wrap.
        path: the JSON Lines file. Several environments may share one.
        agent: a name to store with each episode.
        record_abandoned: whether an episode that `reset()` or `close()` cuts off is stored too, as a failure, even if
            it has no step. Set this if you compute rates from the file: without it, giving up raises them. An episode
            in which the emulator failed is never stored.
    """

    def __init__(
        self, env: gym.Env[str, str], path: str | os.PathLike[str], agent: str = "", record_abandoned: bool = False
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, path=os.fspath(path), agent=agent, record_abandoned=record_abandoned
        )
        super().__init__(env)
        if not isinstance(env.observation_space, gym.spaces.Text):
            raise ValueError("RecordEpisodes records text: put it inside wrappers that change the observation")
        self._path, self._agent = user_path(path), agent
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.open("ab").close()  # A path that cannot be written fails now, not after the first episode.
        self._recording: Recording | None = None
        self._snapshot: EpisodeSnapshot | None = None
        self._written = 0
        self._record_abandoned = record_abandoned

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Start an episode and its record. An episode that has not finished is stored only with `record_abandoned`.

        The record of an episode that continues a snapshot has the snapshot's steps as its first turns.

        Args:
            seed: the task's seed.
            options: this episode's options.

        Returns:
            The brief, or the last observation of a snapshot; and `info`.
        """
        options, actions = stepwise(options)
        self._abandon()
        self._snapshot = snapshot_in(options)
        self._recording = recording = Recording(self.env, seed, options)
        first = recording.info
        for action in actions:
            self.step(action)
        return recording.observation, info_after(first, recording.info)

    def step(self, action: str) -> tuple[str, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step, and store the episode if it ends.

        Args:
            action: the agent's reply.

        Returns:
            The wrapped environment's observation, reward, `terminated`, `truncated` and `info`.
        """
        recording = self._recording
        if recording is None or recording.over:
            return self.env.step(action)
        try:
            recording.step(Reply(action))
        except EmulatorError:
            self._recording = None
            raise
        if recording.over:
            self._append(recording)
        return recording.observation, recording.rewards[-1], recording.terminated, recording.truncated, recording.info

    def close(self) -> None:
        """Close the environment. An episode that has not finished is stored only with `record_abandoned`."""
        try:
            self._abandon()
        finally:
            self.env.close()

    def _abandon(self) -> None:
        """Let go of the current episode, and store it if it is unfinished and such episodes are recorded."""
        recording, self._recording = self._recording, None
        replayed = len(self._snapshot.steps) if self._snapshot else 0  # A replay that broke off is no episode.
        if self._record_abandoned and recording and not recording.over and len(recording.rewards) >= replayed:
            with contextlib.suppress(EmulatorError):  # A remote environment's session has ended.
                self._append(recording)

    def _append(self, recording: Recording) -> None:
        """Append an episode to the file under a lock, first removing any line that a crash cut short."""
        episode = recording.episode(index=self._written, agent=self._agent, is_abandoned=not recording.over)
        if self._snapshot:
            episode = episode.model_copy(update={"seed": None, "options": dict(self._snapshot.options)})
        with FileLock(f"{self._path}.lock"):
            end_with_whole_line(self._path)
            with self._path.open("ab") as file:
                file.write(json_line(episode.model_dump_json()))
        self._written += 1
