"""An environment whose actions are shell commands on nodes, and whose checks are mostly flows."""

from collections.abc import Set
from typing import Any, ClassVar

from netarena_gym.core.diagram import Diagram
from netarena_gym.core.env import NetArenaEnv, OptionsT
from netarena_gym.core.world import Command, Verdict
from netarena_gym.emulator.lab import PROGRAMS
from netarena_gym.envs.linux import actions, picture, symptoms
from netarena_gym.envs.linux.task import LinuxTaskT
from netarena_gym.netmodel.flows import Flow


class LinuxEnv(NetArenaEnv[LinuxTaskT, OptionsT]):
    """A check that is no flow is shown by its name, so name it in words."""

    action_format = actions.ACTION_FORMAT
    idle_action = "r0: true"
    idle_change = "r0: ip link set lo up"
    programs: ClassVar[Set[str]] = PROGRAMS
    """The words that tell a command from prose."""
    unchanged: ClassVar[str] = "The symptoms are unchanged."

    def __init__(self, **arguments: Any) -> None:
        self._flows: dict[str, Flow] = {}
        """Give it to the world, which keeps it filled: a large network's flows are too many to list twice."""
        super().__init__(**arguments)

    def _parse(self, text: str) -> list[Command]:
        return actions.parse(text, self.task.nodes, self.programs)

    def _status(self, before: Verdict, after: Verdict) -> str:
        if after.failing != before.failing:
            return self._symptoms(after)
        return self.unchanged if any(effect.changed for effect in self.effects) else ""

    def _describe(self, checks: frozenset[str]) -> list[str]:
        flows = self._flows_among(checks)
        return [*symptoms.describe(flows.values()), *sorted(checks.difference(flows))]

    def _diagram(self, verdict: Verdict) -> Diagram:
        named = {word for check in verdict.failing for word in check.replace(",", " ").split()}
        return picture.diagram(self.task, named, self._symptoms(verdict))

    def _overview(self, verdict: Verdict) -> str:
        return f"{picture.network(self.task)}\n\n{self._symptoms(verdict)}"

    def _symptoms(self, verdict: Verdict) -> str:
        return symptoms.report(self._describe(verdict.failing))

    def _flows_among(self, checks: frozenset[str]) -> dict[str, Flow]:
        return {name: self._flows[name] for name in checks if name in self._flows}
