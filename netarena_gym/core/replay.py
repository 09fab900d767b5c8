"""Taking an episode's snapshot, and checking that a replay of it arrives at the recorded state."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any

from pydantic_core import to_jsonable_python

from netarena_gym.core.episode_snapshot import EpisodeSnapshot, storable
from netarena_gym.core.errors import ReplayError
from netarena_gym.core.limits import SNAPSHOT_STEPS
from netarena_gym.core.live_episode import LiveEpisode
from netarena_gym.core.reward import RewardWeights

_ReadSettings = Callable[[], Iterable[object]]


def take_snapshot(
    episode: LiveEpisode[Any], settings: _ReadSettings, env_id: str | None, weights: RewardWeights
) -> dict[str, Any]:
    """Return the fields of an `EpisodeSnapshot` as new plain data. Its texts are shared with the episode."""
    if episode.steps > SNAPSHOT_STEPS:
        raise ValueError(f"a snapshot holds at most {SNAPSHOT_STEPS:,} steps, and this episode has {episode.steps:,}")
    return {
        "format_version": 1,
        "env": env_id,
        "options": {"max_steps": episode.max_steps, "strict": episode.is_strict},
        "reward": weights.model_dump(),
        "task": episode.task_json,
        "brief": episode.brief,
        "steps": [
            {"action": storable(action), "observation": observation, "counts": dict(counts)}
            for action, observation, counts in episode.played
        ],
        "is_over": episode.terminated or episode.truncated,
        "digest": _state_digest(episode, settings()),
    }


def require_fit(snapshot: EpisodeSnapshot, env_id: str | None, weights: RewardWeights) -> None:
    """Raise `ValueError` unless an environment with this ID and these weights would go on as the snapshot's did."""
    if env_id and snapshot.env and env_id != snapshot.env:
        raise ValueError(f"the snapshot is of {snapshot.env[:200]!r}, and this environment is {env_id!r}")
    if snapshot.reward != weights:
        name, recorded = next(each for each in snapshot.reward if each[1] != getattr(weights, each[0]))
        raise ValueError(
            f"the snapshot's reward weight {name!r} is {recorded:g}, and this environment's is "
            f"{getattr(weights, name):g}: make the environment with reward=snapshot['reward']"
        )


def replayed_observation(
    snapshot: EpisodeSnapshot, episode: LiveEpisode[Any], settings: _ReadSettings, action: str | None
) -> str:
    """Return what the agent saw after as many steps as the replay has taken, of which `action` was the last.

    Observations are not compared, since even an honest `ping` shows other times at each run.

    Raises:
        ReplayError: the replay does not stand where the snapshot's episode stood.
        ValueError: a wrapper has changed the action on its way.
    """
    if action is None:
        if episode.brief != snapshot.brief:
            raise ReplayError("the snapshot cannot be replayed: its task and options do not give its brief")
        seen = snapshot.brief
    else:
        step = snapshot.steps[episode.steps - 1]
        if storable(action) != step.action:
            raise ValueError("a snapshot cannot be replayed through a wrapper that changes actions: put that outermost")
        for name, count in episode.counts().items():
            if step.counts.get(name) != count:
                raise _went_astray(episode, f"{name} was {step.counts.get(name)} and is now {count}")
        seen = step.observation
    if episode.terminated or episode.truncated:
        raise _went_astray(episode, "the episode is over")
    if episode.steps == len(snapshot.steps) and _state_digest(episode, settings()) != snapshot.digest:
        raise _went_astray(episode, "the changed settings or the failing checks are not the recorded ones")
    return seen


def _went_astray(episode: LiveEpisode[Any], difference: str) -> ReplayError:
    """Return the error for a replay that differs from its snapshot at this step."""
    return ReplayError(
        f"the snapshot cannot be replayed: after step {episode.steps}, {difference}. "
        "An action may have read a clock or a random number, or run out of time"
    )


def _state_digest(episode: LiveEpisode[Any], settings: Iterable[object]) -> str:
    """Return a digest of the checks that fail and the settings that are changed, which is the same in any process."""
    verdict = episode.verdict
    checks = [sorted(check.text for check in each) for each in (verdict.failing, verdict.causes, verdict.breaches)]
    changed = sorted(json.dumps(each, sort_keys=True, default=to_jsonable_python) for each in settings)
    return hashlib.sha256(json.dumps([checks, changed]).encode()).hexdigest()[:16]
