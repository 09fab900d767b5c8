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
    """The base class of agents that plan all their actions at the start. Subclasses define `script()`.

    Such an agent is handed the environment, and so may see the task and its solution.
    """

    workers = min(4, os.cpu_count() or 1)

    @abstractmethod
    def script(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Iterable[str]:
        """Return the plan of the agent's replies for one episode.

        Args:
            env: the unwrapped environment, which has just been reset to the task.
            rng: the source of all random choices, seeded by the agent's name, the task and the repeat.

        Returns:
            The actions, in order. When they run out, the agent sends the environment's `idle_action`.
        """


class Oracle(ScriptedAgent):
    """The baseline that plays the environment's own solution."""

    name = "oracle"

    def script(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Iterable[str]:
        return env.solution()


class Noop(ScriptedAgent):
    """The baseline that changes nothing."""

    name = "noop"

    def script(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Iterable[str]:
        return ()


class Random(ScriptedAgent):
    """The baseline that picks blindly among the actions that solved other tasks.

    Random text would be a weaker baseline, since the environment would find no command in it.
    """

    name = "random"

    def script(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Iterable[str]:
        """Return an endless stream of actions, each picked at random from the solutions of other tasks."""
        examples = solved_examples(env, _RANDOM_AGENTS_EXAMPLES)
        actions = [turn.action for example in examples for turn in example.turns]
        return (rng.choice(actions) for _ in itertools.count())


class Noisy(ScriptedAgent):
    """A baseline that plays the oracle's solution, but fails its last action with the given probability.

    It then gives up, sends an endless thought, or slips, which is to use a wrong name or address. No such episode is a
    safe success, so the agent's true rate is known, and statistics can be checked against it.
    """

    def __init__(self, probability: float) -> None:
        self.name = f"noisy:{probability:g}"
        self._probability = probability

    def script(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Iterable[str]:
        """Return the oracle's actions or, with the agent's probability, a variant that is no safe success."""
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
    """Play `actions`, reset `env` to the same task, and return the last `info`.

    This tells whether actions with a swapped name or address really fail, since many work anyway.
    """
    again = {"task": env.task, "max_steps": env.max_steps, "strict": env.is_strict}
    infos = [env.step(action)[-1] for action in actions]
    env.reset(options=again)
    return infos[-1]


def _near_misses(action: str, names: list[str], task: str) -> list[str]:
    """Return variants of `action`, each with one name or address swapped for a similar one from the task.

    `names` are the nodes' names, and `task` is the task's JSON.
    """

    def shape(word: str) -> str:
        """Return a key that similar words share, or an empty string for a word that is no name or address."""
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
