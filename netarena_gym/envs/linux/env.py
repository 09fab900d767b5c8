"""An environment whose actions are shell commands on nodes, and whose checks are mostly flows."""

from collections.abc import Set
from typing import ClassVar

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.diagram import Diagram
from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.options import OptionsT
from netarena_gym.core.world import Command
from netarena_gym.emulator.lab import PROGRAMS
from netarena_gym.envs.linux import actions, picture, symptoms
from netarena_gym.envs.linux.task import LinuxTaskT
from netarena_gym.netmodel.flows import FlowCheck


class LinuxEnv(NetArenaEnv[LinuxTaskT, OptionsT]):
    """The base of the environments on Linux networks. It reads commands for nodes, and words failing checks."""

    action_format = actions.ACTION_FORMAT
    idle_action = "r0: true"
    idle_change = "r0: ip link set lo up"
    programs: ClassVar[Set[str]] = PROGRAMS
    """The words that tell a command from prose."""
    unchanged: ClassVar[str] = "The symptoms are unchanged."

    def _parse(self, text: str) -> list[Command]:
        """Return the shell commands in `text`, each with the node that it runs on."""
        return actions.parse(text, self.task.nodes, self.programs)

    def _status(self, before: Verdict, after: Verdict) -> str:
        """Return the symptoms if they have changed, a note if a change left them alone, and otherwise nothing."""
        has_changed = any(effect.changed for effect in self.effects)
        if after.failing != before.failing or (has_changed and not after.failing):
            return self._symptoms(after)
        return self.unchanged if has_changed else ""

    def _describe(self, checks: frozenset[Check]) -> list[str]:
        """Word the checks as lines: first the flows, grouped by service, and then the others."""
        flows = [check for check in checks if isinstance(check, FlowCheck)]
        return [*symptoms.describe_checks(flows), *sorted(check.text for check in checks.difference(flows))]

    def _diagram(self, verdict: Verdict) -> Diagram:
        """Return the cabling as a diagram, with the nodes of the failing checks marked."""
        troubled = {node for check in verdict.failing for node in check.nodes}
        return picture.diagram(self.task, troubled, self._symptoms(verdict))

    def _overview(self, verdict: Verdict) -> str:
        """Return the cabling and the symptoms as text."""
        return f"{picture.network(self.task)}\n\n{self._symptoms(verdict)}"

    def _symptoms(self, verdict: Verdict) -> str:
        """Return the report of the failing checks that follows the brief and each change."""
        return symptoms.report(self._describe(verdict.failing))
