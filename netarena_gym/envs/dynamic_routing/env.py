"""The OSPF and BGP repair environment, `NetArena/DynamicRouting-v0`."""

import random
from collections.abc import Iterator

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.strict import StrictRules
from netarena_gym.core.world import Command
from netarena_gym.envs.dynamic_routing import grader, prompt
from netarena_gym.envs.dynamic_routing.faults import CATALOG
from netarena_gym.envs.dynamic_routing.frr.lab import FrrLab
from netarena_gym.envs.dynamic_routing.frr.versions import installed_version
from netarena_gym.envs.dynamic_routing.generator import DynamicRoutingGenerator, LargeNetworkGenerator
from netarena_gym.envs.dynamic_routing.options import DynamicRoutingOptions
from netarena_gym.envs.dynamic_routing.oracle import plan, solution
from netarena_gym.envs.dynamic_routing.sessions import parse_with_sessions
from netarena_gym.envs.dynamic_routing.strict import strict_rules
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask
from netarena_gym.envs.dynamic_routing.world import DynamicRoutingWorld
from netarena_gym.envs.linux.env import LinuxEnv


class DynamicRoutingEnv(LinuxEnv[DynamicRoutingTask, DynamicRoutingOptions]):
    """Faults are hidden in the OSPF and BGP of routers that run FRR. The agent repairs them with vtysh."""

    task_type = DynamicRoutingTask
    options_type = DynamicRoutingOptions
    catalog = CATALOG
    programs = frozenset({*LinuxEnv.programs, "vtysh"})

    @property
    def frr_version(self) -> str | None:
        """The version of the host's FRR, or `None` if it has none."""
        return installed_version()

    def _candidates(
        self, rng: random.Random, level: int, options: DynamicRoutingOptions
    ) -> Iterator[DynamicRoutingTask]:
        """Yield tasks of this level, each a healthy FRR network with injected faults."""
        generator = LargeNetworkGenerator if options.is_large else DynamicRoutingGenerator
        return generator.tasks(rng, level, options, tuple(CATALOG[kind] for kind in options.kinds or ()))

    def _make_world(self) -> DynamicRoutingWorld:
        """Start the emulator that runs the agent's commands."""
        return DynamicRoutingWorld(FrrLab())

    def _parse(self, text: str) -> list[Command]:
        """Return the commands in `text`, with the lines that follow a bare `vtysh` as its input."""
        return parse_with_sessions(text, super()._parse)

    def _strict_rules(self, task: DynamicRoutingTask) -> StrictRules:
        """Return what `strict=True` demands in a task."""
        return strict_rules(task)

    def _brief(self, verdict: Verdict) -> str:
        """Return the first observation, which is the agent's whole prompt."""
        return prompt.brief(self.task, self._symptoms(verdict), self.max_steps, self._strict_text)

    def _describe(self, checks: frozenset[Check]) -> list[str]:
        """Word the checks as lines: flows and sessions first, and then the routes, grouped by router."""
        routes = [check for check in checks if isinstance(check, grader.RouteCheck)]
        groups = super()._describe(checks.difference(routes)), grader.describe(routes)
        return [line for lines in groups for line in (prompt.shortened(lines) if self.task.is_large else lines)]

    def _solve(self) -> list[str]:
        """Return the oracle's actions, which diagnose and then repair each fault."""
        return solution(self.task, self.max_steps)

    def _plan(self, rng: random.Random | None) -> list[PlannedAction]:
        """Return the oracle's actions with their reasons, varied by `rng`."""
        return plan(self.task, self.max_steps, rng)
