"""`NetArena/RoutingMisconfig-v0`"""

import inspect
import random
from collections.abc import Iterator, Mapping
from typing import Any

from netarena_gym.core.diagram import Diagram
from netarena_gym.core.env import Kind, NetArenaEnv
from netarena_gym.core.world import Command, Verdict
from netarena_gym.envs.routing import actions, brief, symptoms
from netarena_gym.envs.routing.faults import CATALOGUE, V0_KINDS
from netarena_gym.envs.routing.generator import drafts
from netarena_gym.envs.routing.options import RoutingOptions
from netarena_gym.envs.routing.solution import solution
from netarena_gym.envs.routing.task import RoutingTask
from netarena_gym.envs.routing.world import RoutingWorld
from netarena_gym.netlab.flows import Flow
from netarena_gym.netlab.lab import PROGRAMS


class RoutingEnv(NetArenaEnv[RoutingTask, RoutingOptions]):
    """Faults are hidden in a network of Linux namespaces. The agent runs shell commands on its nodes."""

    task_type = RoutingTask
    options_type = RoutingOptions
    action_format = brief.ACTION_FORMAT
    idle_action = "r0: true"

    def __init__(self, **arguments: Any) -> None:
        self._flows: dict[str, Flow] = {}
        super().__init__(**arguments)

    @classmethod
    def catalogue(cls) -> Mapping[str, Kind]:
        faults = {name: CATALOGUE[name] for name in (*V0_KINDS, *CATALOGUE)}
        return {name: Kind(fault.family, inspect.cleandoc(fault.__doc__ or "")) for name, fault in faults.items()}

    def _drafts(self, rng: random.Random, level: int, options: RoutingOptions) -> Iterator[RoutingTask]:
        return drafts(rng, level, options)

    def _make_world(self) -> RoutingWorld:
        return RoutingWorld(self._flows)

    def _parse(self, text: str) -> list[Command]:
        return actions.parse(text, self.task.healthy.keys(), PROGRAMS)

    def _brief(self, verdict: Verdict) -> str:
        return brief.brief(self.task, self._failing(verdict.failing), self.max_steps)

    def _status(self, before: Verdict, after: Verdict) -> str:
        if after.failing != before.failing:
            return brief.symptoms(self._failing(after.failing))
        return "The symptoms are unchanged." if any(effect.changed for effect in self.effects) else ""

    def _describe(self, checks: frozenset[str]) -> list[str]:
        return symptoms.describe(self._failing(checks))

    def _solve(self) -> list[str]:
        return solution(self.task, self.max_steps)

    def _diagram(self, verdict: Verdict) -> Diagram:
        return brief.diagram(self.task, self._failing(verdict.failing))

    def _overview(self, verdict: Verdict) -> str:
        return f"{brief.network(self.task)}\n\n{brief.symptoms(self._failing(verdict.failing))}"

    def _failing(self, checks: frozenset[str]) -> list[Flow]:
        return [self._flows[name] for name in checks]
