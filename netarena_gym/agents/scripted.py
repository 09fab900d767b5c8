"""Baselines that follow a script. They are the only agents that are handed the environment."""

import itertools
import os
import random
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from netarena_gym.agents.base import Agent
from netarena_gym.agents.examples import solved_examples
from netarena_gym.core.env import NetArenaEnv

_RANDOM_AGENTS_EXAMPLES = 12
_MAX_SLIPS = 3
_RAMBLING = "<think>It could be this, or it could be that."
_WORD = re.compile(r"[\w.-]*\w")


class ScriptedAgent(Agent, ABC):
    workers = min(4, os.cpu_count() or 1)

    @abstractmethod
    def script(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Iterable[str]:
        """The actions for the task that `env` has just been reset to. When they run out, the agent idles."""


class Oracle(ScriptedAgent):
    name = "oracle"

    def script(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Iterable[str]:
        return env.solution()


class Noop(ScriptedAgent):
    name = "noop"

    def script(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Iterable[str]:
        return ()


class Random(ScriptedAgent):
    """Well-formed actions chosen blindly: those that solved other tasks. Random text would never even be read."""

    name = "random"

    def script(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Iterable[str]:
        examples = solved_examples(env, _RANDOM_AGENTS_EXAMPLES)
        actions = [turn.action for example in examples for turn in example.turns]
        return (rng.choice(actions) for _ in itertools.count())


class Noisy(ScriptedAgent):
    """The oracle, but in a share of episodes it botches its last action: it gives up, rambles, or slips.

    No such episode is a safe success, so the agent's true rate is known, and statistics can be checked against it.
    """

    def __init__(self, probability: float) -> None:
        self.name = f"noisy:{probability:g}"
        self._probability = probability

    def script(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Iterable[str]:
        *steps, last = env.solution()
        if rng.random() >= self._probability:
            return [*steps, last]
        mistake = rng.choices(["give up", "ramble", "slip"], weights=[1, 1, 4])[0]
        if mistake == "ramble":
            return itertools.chain(steps, itertools.repeat(_RAMBLING))
        slips = _near_misses(last, [vertex.name for vertex in env.diagram().vertices], env.task.model_dump_json())
        if mistake == "give up" or not slips:
            return steps
        slipped = [*steps, *rng.sample(slips, min(_MAX_SLIPS, len(slips)))]
        info = _dry_run(env, slipped)
        if not info["is_safe"]:
            return [*slipped, last]  # Too late to be safe, but it may still be correct.
        return steps if info["is_success"] else slipped


def _dry_run(env: NetArenaEnv[Any, Any], actions: list[str]) -> dict[str, Any]:
    """How `actions` end; the task is then started afresh. Many a slip works anyway, and would be no mistake."""
    again = {"task": env.task, "max_steps": env.max_steps}
    infos = [env.step(action)[-1] for action in actions]
    env.reset(options=again)
    return infos[-1]


def _near_misses(action: str, names: list[str], task: str) -> list[str]:
    """The right action in the wrong place: one name or address swapped for another of the task's like it."""

    def shape(word: str) -> str:
        if re.search(r"\d", word):
            return "" if word.isdigit() else re.sub(r"\d+", "0", word)
        return "name" if word in names else ""

    alike: dict[str, list[str]] = {}
    for word in dict.fromkeys([*names, *_WORD.findall(task)]):
        alike.setdefault(shape(word), []).append(word)
    return [
        re.sub(rf"(?<![\w.-]){re.escape(word)}(?![\w-])", other, action)
        for word in dict.fromkeys(_WORD.findall(action))
        if shape(word)
        for other in [other for other in alike.get(shape(word), []) if other != word][:8]
    ]
