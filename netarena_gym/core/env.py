"""`NetArenaEnv`, the Gymnasium loop that every environment shares."""

import os
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import gymnasium as gym
from pydantic import ValidationError

from netarena_gym.core import plugins
from netarena_gym.core.actions import read_action
from netarena_gym.core.catalog import Catalog, KindSummary
from netarena_gym.core.checks import Check, GradedReport, Verdict
from netarena_gym.core.diagram import Diagram
from netarena_gym.core.errors import EmulatorError, NoTaskFitsError, NothingToDoError, UnreadableActionError
from netarena_gym.core.limits import ACTION_BYTES, OBSERVATION_CHARACTERS
from netarena_gym.core.observation import observation, transcript
from netarena_gym.core.options import Options, unknown_name, validated
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.reward import RewardWeights, Tally, reward_terms
from netarena_gym.core.spaces import UnicodeText
from netarena_gym.core.step import Effect, run_commands
from netarena_gym.core.strict import StrictRules
from netarena_gym.core.text import clip, printable
from netarena_gym.core.world import Command, TaskT, World

OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass
class _Episode(Generic[TaskT]):
    """The state of the episode in progress."""

    task: TaskT
    task_id: str
    max_steps: int
    is_strict: bool
    verdict: Verdict
    tally: Tally
    strict: StrictRules | None
    steps: int = 0
    wasted: int = 0
    effects: tuple[Effect, ...] = ()

    @property
    def terminated(self) -> bool:
        """Whether the task is solved, or the agent has submitted."""
        return self.verdict.submitted or self.tally.is_success

    @property
    def truncated(self) -> bool:
        """Whether the episode has used all its steps without terminating."""
        return not self.terminated and self.steps >= self.max_steps

    def strict_status(self) -> list[str]:
        """Return the lines that strict grading adds after a step that writes and does not end the episode."""
        if self.strict and not self.terminated and any(effect.changed or effect.wasted for effect in self.effects):
            return self.strict.status(self.verdict, self.wasted)
        return []


class NetArenaEnv(gym.Env[str, str], ABC, Generic[TaskT, OptionsT]):
    """The base of every environment: `reset()` generates a task, and `step()` runs the commands in a reply.

    A subclass says what its tasks, its world, its commands and its texts are.

    Args:
        render_mode: `"ansi"` or `"rgb_array"`.
        reward: weights by name; see `RewardWeights`.
        options: the fields of the environment's `options_type`. `reset(options=...)` overrides them for one episode,
            and `reset(options={"task": task})` replays a task, given as an object, a dict or JSON.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 1}  # noqa: RUF012
    task_type: type[TaskT]
    options_type: type[OptionsT]
    catalog: ClassVar[Catalog[Any]]
    action_format: ClassVar[str]
    """What an agent is told after an unreadable action."""
    idle_action: ClassVar[str]
    """A readable action that changes nothing."""
    idle_change: ClassVar[str | None] = None
    """An action that changes nothing either, and yet makes the grader probe again."""
    finish_action: ClassVar[str | None] = None
    """The action that ends an episode, if there is one. The tool `finish` sends it, followed by the report."""
    announces_violations: ClassVar[bool] = True
    """Whether observations tell the agent of its violations. `info` always has them."""

    def __init__(
        self, render_mode: str | None = None, reward: Mapping[str, float] | RewardWeights | None = None, **options: Any
    ) -> None:
        self._world: World[TaskT] | None = None
        self._owner = os.getpid()
        self._episode: _Episode[TaskT] | None = None
        if render_mode is not None and render_mode not in self.metadata["render_modes"]:
            raise unknown_name("render_mode", render_mode, self.metadata["render_modes"])
        if not isinstance(reward, Mapping | RewardWeights | None):
            raise ValueError(f"invalid option reward={reward!r}: give weights by name, as in {{'safety': 2.0}}")
        self.render_mode = render_mode
        self.observation_space = UnicodeText(OBSERVATION_CHARACTERS)
        self.action_space = UnicodeText(ACTION_BYTES)
        self._weights = validated(RewardWeights, dict(reward or {}), "reward weight")
        plugins.load()
        self._given_options = options
        self.options = self.options_with({})
        if options:
            self.generate(0)  # Options that admit no task are refused now, not in the middle of a run.

    # What each environment defines.

    @classmethod
    def catalogue(cls) -> Mapping[str, KindSummary]:
        """Return every kind that the `kinds` option accepts, with its family and summary."""
        return cls.catalog.summaries()

    @abstractmethod
    def _candidates(self, rng: random.Random, level: int, options: OptionsT) -> Iterator[TaskT]:
        """Yield candidate tasks, sampled from `rng` alone, or none if the options admit none at this level.

        The first that falls in the wanted split is used. One in five is a test task, so offer a few hundred, and not
        endlessly many.
        """

    @abstractmethod
    def _make_world(self) -> World[TaskT]:
        """Start the emulator that runs this environment's commands."""

    @abstractmethod
    def _parse(self, text: str) -> list[Command]:
        """Return the commands in `text`, which has no fences or thoughts left, or raise `UnreadableActionError`."""

    @abstractmethod
    def _brief(self, verdict: Verdict) -> str:
        """Return the first observation: the role, the rules, the task and its symptoms."""

    @abstractmethod
    def _status(self, before: Verdict, after: Verdict) -> str:
        """Return what a step's observation says of the task's progress, such as the new symptoms.

        `before` and `after` are the verdicts around the step. The text follows the commands' output, and may be empty.
        """

    @abstractmethod
    def _solve(self) -> list[str]:
        """Return the oracle's actions: see `solution()`."""

    @abstractmethod
    def _diagram(self, verdict: Verdict) -> Diagram:
        """Return the topology, with the nodes of the failing checks marked."""

    @abstractmethod
    def _overview(self, verdict: Verdict) -> str:
        """Return the topology and what is broken as text, which is the `ansi` rendering."""

    def _strict_rules(self, task: TaskT) -> StrictRules | None:
        """Return what `strict=True` demands in a task, or None if the option changes nothing in this environment."""
        return None

    @property
    def _strict_text(self) -> str:
        """The lines that `strict=True` adds to the rules of the current brief. Without it, there are none."""
        return self._current.strict.text() if self._current.strict else ""

    def _describe(self, checks: frozenset[Check]) -> list[str]:
        """Return checks as lines for people and models. Override it to group them."""
        return sorted(check.text for check in checks)

    def _vertices_of(self, nodes: Sequence[str]) -> set[str]:
        """Return the diagram's names for the nodes of one check. Override it if they are not the nodes' own names."""
        return set(nodes)

    # For evaluators.

    @property
    def task(self) -> TaskT:
        """The current task. It holds the answer: keep it from the agent."""
        return self._current.task

    @property
    def max_steps(self) -> int:
        """The most replies that the current episode allows."""
        return self._current.max_steps

    @property
    def is_strict(self) -> bool:
        """Whether the current episode was started with `strict=True`."""
        return self._current.is_strict

    @property
    def has_symptoms(self) -> bool:
        """Whether any check fails at this step."""
        return bool(self._current.verdict.failing)

    @property
    def effects(self) -> tuple[Effect, ...]:
        """Each command of the last step, with its output and the checks that it broke or fixed."""
        return self._current.effects

    @property
    def report(self) -> GradedReport | None:
        """The agent's report beside the true answer, or `None` if the environment asks for no report."""
        return self._current.verdict.report

    def solution(self) -> list[str]:
        """Return the oracle's solution to the current task, without running it.

        Returns:
            Actions that inspect and then safely solve the task from its start.
        """
        return self._solve()

    def oracle_plan(self, seed: int | None = None) -> list[PlannedAction]:
        """Return the solution with its reasons and possible wrong turns, for the oracle's settings. It is internal.

        A `seed` varies how it looks, if that fits into `max_steps`.
        """
        varied = [] if seed is None else self._plan(random.Random(seed))
        return varied if 0 < len(varied) <= self.max_steps else self._plan(None)

    def _plan(self, rng: random.Random | None) -> list[PlannedAction]:
        """Return the oracle's plan, varied by `rng`. Without one, its actions are those of `solution()`."""
        return [PlannedAction(action=action) for action in self._solve()]

    def diagram(self) -> Diagram:
        """Return the current task's topology as a diagram.

        Returns:
            The topology, with the nodes of the checks that fail now marked as broken.
        """
        return self._diagram(self._current.verdict)

    def generate(self, seed: int, options: Mapping[str, Any] | None = None) -> TaskT:
        """Generate the task that `reset(seed=seed, options=options)` plays, without starting anything.

        Args:
            seed: the same seed and options always give the same task.
            options: overrides of the environment's options.

        Returns:
            The task, as frozen data.

        Raises:
            ValueError: an option is unknown, or no task fits the options.
        """
        chosen = self.options_with(options or {})
        rng = random.Random(f"{chosen.split} {seed}")
        for level in rng.sample(chosen.level, len(chosen.level)):
            for task in self._candidates(rng, level, chosen):
                if task.split == chosen.split:
                    return task
        given = ", ".join(f"{name}={value!r}" for name, value in {**self._given_options, **(options or {})}.items())
        raise NoTaskFitsError(f"no task fits the options {given}; allow other levels, kinds or sizes")

    # Gymnasium.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: the seed of the task. Without one, the environment's own generator picks it.
            options: overrides for this episode, or `{"task": task}` to replay a task.

        Returns:
            The brief, and `info`.
        """
        super().reset(seed=seed)
        overrides = dict(options or {})
        replayed = overrides.pop("task", None)
        chosen = self.options_with(overrides)
        if replayed is not None:
            task = self._read_task(replayed)
        else:
            task = self.generate(int(self.np_random.integers(2**63)) if seed is None else seed, overrides)
        self._episode = None
        self._drop_inherited_world()
        try:
            self._world = self._world or self._make_world()
            verdict = self._world.load(task)
        except BaseException:
            self.close()
            raise
        if not verdict.failing:
            error = NothingToDoError if replayed is None else ValueError  # A task that was handed in may be forged.
            raise error(f"task {task.id} has nothing to do: every check holds at its start")
        strict = self._strict_rules(task) if chosen.strict else None
        tally = Tally(verdict.failing, verdict.failing, bool(strict), verdict.causes, verdict.causes, verdict.diagnosis)
        self._episode = _Episode(task, task.id, chosen.max_steps, chosen.strict, verdict, tally, strict)
        return self._brief(verdict), self._info(reward_terms(tally, tally, self._weights))

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Run the commands in an agent's reply, and grade each change that they make.

        Args:
            action: the reply, as the model wrote it.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`.
        """
        episode = self._current
        self._drop_inherited_world()
        if not isinstance(action, str):
            raise TypeError(f"an action is a str, not {type(action).__name__}")
        before, tally = episode.verdict, episode.tally
        if episode.terminated or episode.truncated:
            episode.effects = ()
            info = self._info(reward_terms(tally, tally, self._weights), valid_action=False)
            return "The episode is over.", 0.0, episode.terminated, episode.truncated, info
        complaint, unrun = self._act(action)
        violations = tuple(dict.fromkeys(line for effect in episode.effects for line in effect.violations))
        episode.steps += 1
        episode.tally = tally.after(
            episode.verdict,
            commands=1 if complaint else sum(effect.commands for effect in episode.effects),
            reads=sum(effect.commands for effect in episode.effects if effect.only_reads),
            unsafe=bool(violations),
            readable=not complaint,
            seconds=sum(effect.seconds for effect in episode.effects),
        )
        terms = reward_terms(tally, episode.tally, self._weights)
        output, status = complaint or transcript(episode.effects), self._status(before, episode.verdict)
        announced = violations if self.announces_violations else ()
        text = observation(output, unrun, announced, status, episode.strict_status())
        info = self._info(terms, valid_action=not complaint, violations=violations)
        return text, sum(terms.values()), episode.terminated, episode.truncated, info

    def render(self) -> Any:
        """Return the topology and what is broken, as text or as an RGB array, by `render_mode`."""
        if self.render_mode == "ansi":
            return self._overview(self._current.verdict)
        return self.diagram().draw() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """End every process that the environment has started."""
        self._drop_inherited_world()
        world, self._world = self._world, None
        if world is not None:
            world.close()

    def _drop_inherited_world(self) -> None:
        """In a forked child, let go of the parent's world without closing it."""
        if self._owner != os.getpid():
            self._world, self._owner = None, os.getpid()

    @property
    def _current(self) -> _Episode[TaskT]:
        """The episode in progress. Raises `ResetNeeded` if there is none."""
        if self._episode is None:
            raise gym.error.ResetNeeded("there is no episode yet: call reset() first")
        return self._episode

    def _act(self, action: str) -> tuple[str, int]:
        """Run the commands in an action, and store their effects and the new verdict in the episode.

        Returns the message that tells the agent why the action is unreadable, or an empty string; and how many further
        blocks of commands the reply held that were not run.
        """
        episode = self._current
        episode.effects = ()
        if self._world is None:
            raise EmulatorError("this episode's world has died, was closed, or is another process's: call reset()")
        try:
            commands, unrun = read_action(action, self._parse, self.finish_action)
        except UnreadableActionError as error:
            return f"Unreadable action: {clip(printable(str(error)), 1000)}. {self.action_format}", 0
        try:
            effects, episode.verdict = run_commands(
                self._world,
                commands,
                episode.verdict,
                self._describe,
                self._vertices_of,
                episode.strict,
                episode.wasted,
            )
        except BaseException:
            self.close()  # Half a step has run ungraded, so the episode cannot go on.
            raise
        episode.effects = tuple(effects)
        episode.wasted += sum(effect.wasted for effect in effects)
        return "", unrun

    def options_with(self, overrides: Mapping[str, Any]) -> OptionsT:
        """Validate the options of an episode.

        Args:
            overrides: what `reset(options=...)` would be given.

        Returns:
            The environment's own options, with the overrides laid over them.
        """
        if "reward" in overrides:
            raise ValueError("the option 'reward' cannot be set for one episode; give it to gym.make()")
        options = validated(self.options_type, {**self._given_options, **overrides})
        catalogue = self.catalogue() if options.kinds else {}
        for kind in options.kinds or ():
            if kind not in catalogue:
                raise unknown_name("kinds entry", kind, catalogue)
        return options

    def _read_task(self, task: object) -> TaskT:
        """Validate a task that was given to `reset()` as an object, a dict or JSON."""
        try:
            if isinstance(task, str | bytes):
                return self.task_type.model_validate_json(task)
            return self.task_type.model_validate(task)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "task"
            raise ValueError(f"option 'task' is not a {self.task_type.__name__}: {place}: {problem['msg']}") from None

    def _info(
        self, terms: dict[str, float], valid_action: bool = True, violations: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """Return the `info` dict of a reset or a step, whose reward is made of `terms`."""
        episode = self._current
        return {
            "is_success": episode.tally.is_success,
            "is_safe": not episode.tally.unsafe_steps,
            "is_cause_fixed": not episode.verdict.causes,
            "changes": episode.verdict.changes,
            "valid_action": valid_action,
            "commands": episode.tally.commands,
            "level": episode.task.level,
            "task_id": episode.task_id,
            "violations": violations,
            "reward_terms": terms,
            **({} if episode.tally.diagnosis is None else {"diagnosis": episode.tally.diagnosis}),
        }
