"""The routing environment, `NetArena/RoutingMisconfig-v0`."""

import random
from collections.abc import Iterator

from netarena_gym.core.checks import Verdict
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.strict import StrictRules
from netarena_gym.emulator.review.lab import ReviewedLab
from netarena_gym.envs.linux.env import LinuxEnv
from netarena_gym.envs.linux.options import SizeOptions
from netarena_gym.envs.linux.prompt import CAUSE_IS_GONE, MAX_WASTED_WRITES, SETTINGS_AND_CONTROLS
from netarena_gym.envs.routing import prompt
from netarena_gym.envs.routing.faults import CATALOG
from netarena_gym.envs.routing.generator import RoutingGenerator
from netarena_gym.envs.routing.oracle import plan, solution
from netarena_gym.envs.routing.repair import change_budget
from netarena_gym.envs.routing.task import RoutingTask
from netarena_gym.envs.routing.world import RoutingWorld


class RoutingEnv(LinuxEnv[RoutingTask, SizeOptions]):
    """Faults are hidden in a network of Linux namespaces. The agent runs shell commands on its nodes."""

    task_type = RoutingTask
    options_type = SizeOptions
    catalog = CATALOG

    def _candidates(self, rng: random.Random, level: int, options: SizeOptions) -> Iterator[RoutingTask]:
        """Yield tasks of this level, each a healthy network with injected faults."""
        return RoutingGenerator.tasks(rng, level, options, code=tuple(CATALOG[kind] for kind in options.kinds or ()))

    def _make_world(self) -> RoutingWorld:
        """Start the emulator that runs the agent's commands."""
        return RoutingWorld(ReviewedLab())

    def _brief(self, verdict: Verdict) -> str:
        """Return the first observation, which is the agent's whole prompt."""
        return prompt.brief(self.task, self._symptoms(verdict), self.max_steps, self._strict_text)

    def _strict_rules(self, task: RoutingTask) -> StrictRules:
        """Demand that each cause is removed, within a budget of changes that does not give the faults away."""
        return StrictRules(change_budget(task), [CAUSE_IS_GONE, SETTINGS_AND_CONTROLS], max_wasted=MAX_WASTED_WRITES)

    def _solve(self) -> list[str]:
        """Return the oracle's actions, which diagnose and then repair each fault."""
        return solution(self.task, self.max_steps)

    def _plan(self, rng: random.Random | None) -> list[PlannedAction]:
        """Return the oracle's actions with their reasons, varied by `rng`."""
        return plan(self.task, self.max_steps, rng)
