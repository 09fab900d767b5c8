"""The build-out environment, `NetArena/NetworkBuildout-v0`."""

import random
from collections.abc import Iterator, Mapping

from netarena_gym.core.catalog import KindSummary
from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.options import unknown_name
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.strict import StrictRules
from netarena_gym.envs.buildout import prompt
from netarena_gym.envs.buildout.generator import BuildoutGenerator
from netarena_gym.envs.buildout.obsolete import clean_up_steps, request_steps
from netarena_gym.envs.buildout.operations import CATALOG
from netarena_gym.envs.buildout.oracle import plan, solution
from netarena_gym.envs.buildout.task import BuildoutOptions, BuildoutTask
from netarena_gym.envs.buildout.world import BuildoutLab, BuildoutWorld
from netarena_gym.envs.linux.env import LinuxEnv
from netarena_gym.envs.linux.prompt import SETTINGS_AND_CONTROLS

_SPARE_CHANGES = 4


class BuildoutEnv(LinuxEnv[BuildoutTask, BuildoutOptions]):
    """A network of Linux namespaces is in use. The agent extends it on request, with shell commands on its nodes."""

    task_type = BuildoutTask
    options_type = BuildoutOptions
    catalog = CATALOG
    unchanged = "What is not yet met is unchanged."

    @classmethod
    def catalogue(cls) -> Mapping[str, KindSummary]:
        """Return the kinds of request, grouped by family."""
        return dict(sorted(CATALOG.summaries().items(), key=lambda item: item[1].family))

    def _candidates(self, rng: random.Random, level: int, options: BuildoutOptions) -> Iterator[BuildoutTask]:
        """Yield tasks of this level, each a working network with requests."""
        return BuildoutGenerator.tasks(rng, level, options)

    def _read_task(self, task: object) -> BuildoutTask:
        """Read a stored task, and refuse one with an unknown kind of request."""
        read = super()._read_task(task)
        for request in read.requests:
            if request.kind not in CATALOG:
                raise unknown_name("kind of request", request.kind, CATALOG)
        return read

    def _make_world(self) -> BuildoutWorld:
        """Start the emulator that runs the agent's commands."""
        return BuildoutWorld(BuildoutLab())

    def _brief(self, verdict: Verdict) -> str:
        """Return the first observation, which is the agent's whole prompt."""
        return prompt.brief(self.task, self._symptoms(verdict), self.max_steps, self._strict_text)

    def _strict_rules(self, task: BuildoutTask) -> StrictRules:
        """Allow twice the oracle's changes, and a few more. The requests are no secret, so that gives nothing away."""
        budget = 2 * len([*request_steps(task), *clean_up_steps(task)]) + _SPARE_CHANGES
        rules = [prompt.REMOVE_THE_OBSOLETE, SETTINGS_AND_CONTROLS]
        return StrictRules(budget, rules, unfinished="But something that the requests make obsolete is still in place.")

    def _describe(self, checks: frozenset[Check]) -> list[str]:
        """Word the failing checks, with flows grouped by their condition and nodes by what they must do."""
        return prompt.describe(checks)

    def _symptoms(self, verdict: Verdict) -> str:
        """Return the list of what is not yet met, or the sentence that every request is."""
        lines = self._describe(verdict.failing)
        return "\n".join(["Not yet met:", *lines]) if lines else "Every request is met."

    def _solve(self) -> list[str]:
        """Return the oracle's actions, which in a strict episode also remove the obsolete settings."""
        return solution(self.task, self.max_steps, cleans_up=bool(self._current.strict))

    def _plan(self, rng: random.Random | None) -> list[PlannedAction]:
        """Return the oracle's actions with their reasons, varied by `rng`."""
        return plan(self.task, self.max_steps, bool(self._current.strict), rng)
