"""`ScenarioEnv`, the base of environments that users write as one method."""

import random
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

from netarena_gym.core.catalog import KindSummary
from netarena_gym.core.checks import Verdict
from netarena_gym.core.limits import ACTION_SECONDS
from netarena_gym.core.options import Options
from netarena_gym.core.world import Budget
from netarena_gym.emulator.lab import Lab
from netarena_gym.emulator.watch import MAX_CHANGES
from netarena_gym.envs.linux import prompt
from netarena_gym.envs.linux.env import LinuxEnv
from netarena_gym.envs.linux.picture import network
from netarena_gym.envs.linux.world import LinuxWorld
from netarena_gym.extend.scenario import Scenario
from netarena_gym.extend.task import ScenarioTask

_MAX_CANDIDATES = 300

_BRIEF = """\
You are a network engineer, on a network of Linux routers and hosts. {story}

Rules:
- Mend every symptom. The list is complete.
- {stays}
- {working}.
- {budget}

{commands} In symptoms, `other` means the ports with no service.

{network}
{look_only}
{symptoms}"""


class _World(LinuxWorld[ScenarioTask]):
    """A scenario's network in a lab, on which the commands from `Scenario.prepare()` are run at each load."""

    def load(self, task: ScenarioTask) -> Verdict:
        self.look_only = task.look_only
        failing = self.lab.load(task.segments, task.settings, task.flows(), task.probe_seed)
        for each in task.preparations:
            run = self.lab.run(each.node, f"set -e\n{each.command}", Budget(ACTION_SECONDS, MAX_CHANGES))
            if run.failed:
                raise ValueError(
                    f"task {task.id} cannot be prepared: `{each.node}: {each.command}`: {run.output.strip()}"
                )
            failing = run.states[-1] if run.states else failing
        return Verdict(failing)


class ScenarioEnv(LinuxEnv[ScenarioTask, Options]):
    """An environment on a network of your own. Set `kinds`, write `draw()`, and register the class with Gymnasium.

    The emulator, the sandbox, the probe, the reward, the options and the splits are those of the built-in environments.
    """

    task_type = ScenarioTask
    options_type = Options
    kinds: ClassVar[Mapping[str, str]]
    """A name and a sentence for each thing that can be wrong, or be asked for. A task has as many as its level."""

    @abstractmethod
    def draw(self, scenario: Scenario) -> None:
        """Generate one task: cable a network, say which traffic must work and which must not, break it, and solve it.

        Args:
            scenario: the task to fill in. `scenario.kinds` says what it is to contain.
        """

    @classmethod
    def catalogue(cls) -> Mapping[str, KindSummary]:
        kinds = getattr(cls, "kinds", None)
        if not kinds or not isinstance(kinds, Mapping):
            raise ValueError(f"{cls.__name__} needs `kinds`: a dict with a name and a sentence for each")
        return {name: KindSummary("custom", summary) for name, summary in kinds.items()}

    def _candidates(self, rng: random.Random, level: int, options: Options) -> Iterator[ScenarioTask]:
        kinds = options.kinds or sorted(self.catalogue())
        for _ in range(_MAX_CANDIDATES if level <= len(kinds) else 0):
            scenario = Scenario(rng, sorted(rng.sample(kinds, level)))
            self.draw(scenario)
            yield scenario._task()

    def _make_world(self) -> _World:
        return _World(Lab())

    def _brief(self, verdict: Verdict) -> str:
        return _BRIEF.format(
            story=self.task.story,
            stays=prompt.STAYS_AS_IT_IS,
            working=prompt.WORKING_TRAFFIC,
            budget=prompt.budget(self.max_steps),
            commands=prompt.COMMANDS,
            network=network(self.task),
            look_only=prompt.look_only(self.task.look_only),
            symptoms=self._symptoms(verdict),
        )

    def _solve(self) -> list[str]:
        return list(self.task.solution)
