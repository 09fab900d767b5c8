"""Resetting to a snapshot step by step, for the wrappers whose own state comes from every step."""

from collections.abc import Mapping
from typing import Any

from netarena_gym.core.episode_snapshot import snapshot_in

_OF_ONE_STEP = ("valid_action", "violations", "reward_terms", "cost")


def stepwise(options: dict[str, Any] | None) -> tuple[dict[str, Any] | None, list[str]]:
    """Return the options to reset the wrapped environment with, and the actions to play after that.

    The environment checks each of those steps against the snapshot, and answers with the recorded observation. There
    are no actions without a snapshot, nor if an outer wrapper is going to play them.
    """
    snapshot = snapshot_in(options)
    if snapshot is None or snapshot.stepwise:
        return options, []
    return {"snapshot": {**snapshot.model_dump(mode="json"), "stepwise": True}}, [
        each.action for each in snapshot.steps
    ]


def info_after(first: Mapping[str, Any], last: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `info` of a reset to a snapshot: its last step's state, without that step's reward or violations."""
    return {**last, **{name: first[name] for name in _OF_ONE_STEP if name in first}}
