"""The snapshot of an episode: the plain data that `snapshot()` gives, and `reset()` continues from."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, StrictBool, ValidationError

from netarena_gym.core.inputs import RefusedInputError, check_data, parse_json
from netarena_gym.core.limits import ACTION_BYTES, OBSERVATION_CHARACTERS, SNAPSHOT_JSON_CHARACTERS, SNAPSHOT_STEPS
from netarena_gym.core.options import Count
from netarena_gym.core.reward import RewardWeights
from netarena_gym.core.task import Frozen
from netarena_gym.core.text import clip, one_line

_FORMAT_VERSION = 1


class SnapshotOptions(Frozen):
    """The options that bear on an episode once its task is chosen. None may name a file, since a server takes them."""

    max_steps: Count = Field(ge=1)
    strict: StrictBool


class SnapshotStep(Frozen):
    """One step of a snapshot, with the fields of a `PlayedStep`."""

    action: str = Field(max_length=ACTION_BYTES + 1)
    observation: str = Field(max_length=OBSERVATION_CHARACTERS)
    counts: dict[str, Count]


class EpisodeSnapshot(Frozen):
    """An episode up to one step: what plays it again, what the agent has seen, and what a replay must arrive at.

    Attributes:
        env: the environment's Gymnasium ID, if it has one.
        task: the task's JSON. It is text, since a store that reorders an object's keys would change the task.
        digest: a digest of the failing checks and the changed settings after the last step.
        stepwise: set by a wrapper that must see every step. `reset()` then stops at the brief, and the wrapper plays
            the actions, which are checked as in any replay.
    """

    format_version: Literal[1]
    env: str | None
    options: SnapshotOptions
    reward: RewardWeights
    task: str = Field(max_length=SNAPSHOT_JSON_CHARACTERS)
    brief: str = Field(max_length=SNAPSHOT_JSON_CHARACTERS)
    steps: tuple[SnapshotStep, ...] = Field(max_length=SNAPSHOT_STEPS)
    is_over: StrictBool
    digest: str
    stepwise: StrictBool = Field(default=False, exclude_if=lambda is_set: not is_set)


def storable(action: str) -> str:
    """Return an action in a form that JSON can carry, and that plays in the same way.

    An oversized action is cut to just over the limit, and half a character becomes a NUL, so both stay unreadable.
    """
    return re.sub("[\ud800-\udfff]", "\0", action[: ACTION_BYTES + 1])


def snapshot_in(options: Mapping[str, Any] | None) -> EpisodeSnapshot | None:
    """Return the snapshot among the options of a `reset()`, or `None` if there is none.

    Raises:
        ValueError: the snapshot is malformed or of a finished episode, or other options come with it.
    """
    others = dict(options or {})
    if (given := others.pop("snapshot", None)) is None:
        return None
    if others.get("task") is None:
        others.pop("task", None)
    if others:
        name = next(iter(others))
        raise ValueError(f"the option {name!r} cannot be given with 'snapshot', which has its own task and options")
    snapshot = given if isinstance(given, EpisodeSnapshot) else _validated(_parsed(given))
    if snapshot.is_over:
        raise ValueError("the snapshot is of a finished episode, so there is nothing to continue")
    return snapshot


def _parsed(given: object) -> object:
    """Return the data in a snapshot that was given as JSON text, and any other as it is."""
    try:
        if isinstance(given, str | bytes):
            return parse_json(given, SNAPSHOT_JSON_CHARACTERS)
        check_data(given)
        return given
    except RefusedInputError as error:
        raise ValueError(f"option 'snapshot' is {error}") from None
    except ValueError as error:
        raise ValueError(f"option 'snapshot' is text, but not JSON: {error}") from None


def _validated(data: object) -> EpisodeSnapshot:
    """Validate a snapshot's data. An error names the field and never quotes its value, which may hold the answer."""
    if not isinstance(data, Mapping):
        raise ValueError(f"option 'snapshot' must be the dict that snapshot() gave, not {type(data).__name__}")
    if isinstance(version := data.get("format_version"), int) and version > _FORMAT_VERSION:
        raise ValueError(f"the snapshot has format version {version}, which needs a later netarena-gym")
    try:
        return EpisodeSnapshot.model_validate(dict(data))
    except ValidationError as error:
        problem = error.errors()[0]
        place = one_line(clip(".".join(map(str, problem["loc"])), 200))
        raise ValueError(f"option 'snapshot' is not what snapshot() gives: {place}: {problem['msg']}") from None
