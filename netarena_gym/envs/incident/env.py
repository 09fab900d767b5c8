"""The network incident environment, `NetArena/NetworkIncident-v0`."""

import functools
import random
import re
from collections.abc import Iterator, Mapping

from netarena_gym.core.catalog import KindSummary
from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.core.options import unknown_name
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.strict import StrictRules
from netarena_gym.core.text import at_most
from netarena_gym.core.world import Command
from netarena_gym.envs.dynamic_routing.frr.versions import installed_version
from netarena_gym.envs.dynamic_routing.sessions import parse_with_sessions
from netarena_gym.envs.incident import prompt
from netarena_gym.envs.incident.faults import CATALOG
from netarena_gym.envs.incident.generator import IncidentGenerator
from netarena_gym.envs.incident.lab import tools
from netarena_gym.envs.incident.lab.lab import IncidentLab
from netarena_gym.envs.incident.options import IncidentOptions
from netarena_gym.envs.incident.oracle import plan, solution
from netarena_gym.envs.incident.task import CATEGORIES, IncidentTask
from netarena_gym.envs.incident.world import IncidentWorld
from netarena_gym.envs.linux.env import LinuxEnv
from netarena_gym.envs.tickets.commands import parse_with_ticket_commands
from netarena_gym.envs.tickets.report import one_of, read_report
from netarena_gym.envs.tickets.world import TicketWorld

_RENDERED_CHECKS = 20
_ADDRESSED = re.compile(r"^(?P<node>[a-z]{1,10}[-0-9][a-z0-9]{0,4}): (?P<program>[\w-]+)", re.MULTILINE)


class IncidentEnv(LinuxEnv[IncidentTask, IncidentOptions]):
    """A ticket complains of a site. The agent finds what is wrong from its documents, repairs that, and reports."""

    task_type = IncidentTask
    options_type = IncidentOptions
    catalog = CATALOG
    programs = frozenset({*LinuxEnv.programs, *tools.PROGRAMS})
    action_format = prompt.ACTION_FORMAT
    idle_action = "fw1: true"
    idle_change = "fw1: ip link set lo up"
    finish_action = "finish"
    announces_violations = False
    _site: IncidentWorld

    @classmethod
    def catalogue(cls) -> Mapping[str, KindSummary]:
        """Return the kinds, grouped by family."""
        return dict(sorted(CATALOG.summaries().items(), key=lambda item: item[1].family))

    @property
    def frr_version(self) -> str | None:
        """The version of the host's FRR, or `None` if it has none."""
        return installed_version()

    def _candidates(self, rng: random.Random, level: int, options: IncidentOptions) -> Iterator[IncidentTask]:
        """Yield tasks of this level, each a healthy site with the faults of some kinds."""
        kinds = tuple(CATALOG[kind] for kind in options.kinds or ())
        has_level = not kinds or any(kind.level == level for kind in kinds)
        return IncidentGenerator.tasks(rng, level, options, kinds) if has_level else iter(())

    def _make_world(self) -> TicketWorld[IncidentTask]:
        """Start the emulator that runs the agent's commands."""
        self._site = IncidentWorld(IncidentLab())
        return TicketWorld(self._site)

    def _parse(self, text: str) -> list[Command]:
        """Return the commands in `text`: `doc`, `finish`, and those for nodes."""
        for line in _ADDRESSED.finditer(text):
            if line["program"] in self.programs and line["node"] not in self.task.nodes:
                raise UnreadableActionError(str(unknown_name("node", line["node"], self.task.nodes)))
        name = "|".join(map(re.escape, self.task.nodes))
        for_nodes = functools.partial(parse_with_sessions, parse=super()._parse, name=name)
        node = functools.partial(one_of, "node", choices=self.task.nodes)
        return parse_with_ticket_commands(text, for_nodes, lambda value: read_report(value, node, CATEGORIES))

    def _strict_rules(self, task: IncidentTask) -> StrictRules:
        """Return the rules, which are the same in every task."""
        return prompt.RULES

    def _brief(self, verdict: Verdict) -> str:
        """Return the first observation, which is the agent's whole prompt."""
        return prompt.brief([each.text for each in self._site.complaints], self.max_steps, self._strict_text)

    def _status(self, before: Verdict, after: Verdict) -> str:
        """Return nothing: the agent must find out for itself what its commands have done."""
        return ""

    def _describe(self, checks: frozenset[Check]) -> list[str]:
        """Word the checks, with the single packets last, since most of them repeat what the others say."""
        return [check.text for check in sorted(checks, key=lambda check: (check.kind == "reach", check.text))]

    def _symptoms(self, verdict: Verdict) -> str:
        """Return the first of the failing checks, for a rendering. The agent is never shown them."""
        return "\n".join(["Not as the documents say:", *at_most(self._describe(verdict.failing), _RENDERED_CHECKS)])

    def _solve(self) -> list[str]:
        """Return the oracle's actions."""
        return solution(self.task, self._site.complaints, self.max_steps)

    def _plan(self, rng: random.Random | None) -> list[PlannedAction]:
        """Return the oracle's actions with their reasons, varied by `rng`."""
        return plan(self.task, self._site.complaints, self.max_steps, rng)
