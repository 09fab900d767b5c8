"""`ScenarioEnv`, the base of environments that users write as one method."""

import math
import random
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

from netarena_gym.core.catalog import KindSummary
from netarena_gym.core.checks import Verdict
from netarena_gym.core.habits import with_habits
from netarena_gym.core.options import Options
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.strict import StrictRules
from netarena_gym.emulator.review.lab import ReviewedLab
from netarena_gym.envs.linux import prompt
from netarena_gym.envs.linux.env import LinuxEnv
from netarena_gym.envs.linux.habits import SLIPS, SPELLINGS
from netarena_gym.envs.linux.picture import network
from netarena_gym.envs.linux.reads import annotated
from netarena_gym.extend.scenario import Scenario
from netarena_gym.extend.task import ScenarioTask
from netarena_gym.extend.world import ScenarioWorld

_MAX_CANDIDATES = 300
_BUDGET_STEP = 6

_BRIEF = """\
You are a network engineer, on a network of Linux routers and hosts. {story}

Rules:
- Mend every symptom. The list is complete.
- {stays}
- {working}.
- {budget}{strict}

{commands} In symptoms, `other` means the ports with no service.

{network}
{look_only}
{symptoms}"""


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
        """Return the class's `kinds`, all in the family `custom`."""
        kinds = getattr(cls, "kinds", None)
        if not kinds or not isinstance(kinds, Mapping):
            raise ValueError(f"{cls.__name__} needs `kinds`: a dict with a name and a sentence for each")
        return {name: KindSummary("custom", summary) for name, summary in kinds.items()}

    def _candidates(self, rng: random.Random, level: int, options: Options) -> Iterator[ScenarioTask]:
        """Yield the tasks that `draw()` fills in, each with as many random kinds as its level."""
        kinds = options.kinds or sorted(self.catalogue())
        for _ in range(_MAX_CANDIDATES if level <= len(kinds) else 0):
            scenario = Scenario(rng, sorted(rng.sample(kinds, level)))
            self.draw(scenario)
            yield scenario._task()

    def _make_world(self) -> ScenarioWorld:
        """Start the emulator that runs the agent's commands."""
        return ScenarioWorld(ReviewedLab())

    def _strict_rules(self, task: ScenarioTask) -> StrictRules:
        """Allow twice what the solution changes, in steps that are too coarse to tell what that is."""
        assert isinstance(self._world, ScenarioWorld)
        if self._world.settings_to_repair is None:
            raise ValueError(
                f"strict=True needs a solution that works, and task {task.id} has none: see Scenario.solve"
            )
        steps = max(task.level, math.ceil(2 * self._world.settings_to_repair / _BUDGET_STEP))
        return StrictRules(
            steps * _BUDGET_STEP,
            [prompt.CAUSE_IS_GONE, prompt.SETTINGS_AND_CONTROLS],
            max_wasted=prompt.MAX_WASTED_WRITES,
        )

    def _brief(self, verdict: Verdict) -> str:
        """Return the first observation, which is the agent's whole prompt."""
        return _BRIEF.format(
            story=self.task.story,
            stays=prompt.STAYS_AS_IT_IS,
            working=prompt.WORKING_TRAFFIC,
            budget=prompt.budget(self.max_steps),
            strict=self._strict_text,
            commands=prompt.COMMANDS,
            network=network(self.task),
            look_only=prompt.look_only(self.task.look_only),
            symptoms=self._symptoms(verdict),
        )

    def _solve(self) -> list[str]:
        """Return the solution that the scenario's author gave."""
        return list(self.task.solution)

    def _plan(self, rng: random.Random | None) -> list[PlannedAction]:
        """Return the author's solution, with reasons, other spellings and mistakes for the actions that only read."""
        steps = map(annotated, self._solve())
        return [with_habits([step], rng, SPELLINGS, SLIPS)[0] if step.is_unordered else step for step in steps]
