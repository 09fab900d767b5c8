"""`NetArenaEnv`, the Gymnasium loop that every environment shares."""

import contextlib
import functools
import operator
import os
import random
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import gymnasium as gym

from netarena_gym.core.actions import read_action
from netarena_gym.core.checks import Check, GradedReport, Verdict
from netarena_gym.core.diagram import Diagram
from netarena_gym.core.episode_snapshot import EpisodeSnapshot, snapshot_in
from netarena_gym.core.errors import EmulatorError, NothingToDoError, UnreadableActionError
from netarena_gym.core.limits import ACTION_BYTES, OBSERVATION_CHARACTERS
from netarena_gym.core.live_episode import LiveEpisode
from netarena_gym.core.observation import observation, transcript
from netarena_gym.core.options import Options, OptionsT, unknown_name, validated
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.replay import replayed_observation, require_fit, take_snapshot
from netarena_gym.core.reward import RewardWeights, Tally, reward_terms
from netarena_gym.core.shortages import descriptor_shortage
from netarena_gym.core.spaces import UnicodeText
from netarena_gym.core.step import Effect, run_commands
from netarena_gym.core.strict import StrictRules
from netarena_gym.core.task_source import TaskSource
from netarena_gym.core.text import clip, printable
from netarena_gym.core.world import Command, TaskT, World


class NetArenaEnv(TaskSource[TaskT, OptionsT], gym.Env[str, str]):
    """The base of every environment: `reset()` generates a task, and `step()` runs the commands in a reply.

    A subclass says what its tasks, its world, its commands and its texts are.

    Args:
        render_mode: `"ansi"` or `"rgb_array"`.
        reward: weights by name; see `RewardWeights`.
        options: the fields of the environment's `options_type`. `reset(options=...)` overrides them for one episode,
            and `reset(options={"task": task})` replays a task, given as an object, a dict or JSON.
            `reset(options={"snapshot": snapshot})` continues the episode that `snapshot()` was taken of.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 1}  # noqa: RUF012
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
        self._episode: LiveEpisode[TaskT] | None = None
        if render_mode is not None and render_mode not in self.metadata["render_modes"]:
            raise unknown_name("render_mode", render_mode, self.metadata["render_modes"])
        if not isinstance(reward, Mapping | RewardWeights | None):
            raise ValueError(f"invalid option reward={reward!r}: give weights by name, as in {{'safety': 2.0}}")
        self.render_mode = render_mode
        self.observation_space = UnicodeText(OBSERVATION_CHARACTERS)
        self.action_space = UnicodeText(ACTION_BYTES)
        self._weights = validated(RewardWeights, dict(reward or {}), "reward weight")
        super().__init__(options)

    # What each environment defines, besides its tasks.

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

    @property
    def frr_version(self) -> str | None:
        """The version of FRR that the routers run, or `None` if the environment has no FRR."""
        return None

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

    def snapshot(self) -> dict[str, Any]:
        """Return the episode so far as plain data, from which `reset(options={"snapshot": ...})` continues it.

        Returns:
            A dict that JSON can carry to any process. It holds the task, and so the answer: keep it from the agent.
        """
        return take_snapshot(self._current, self._changed_settings, self._id, self._weights)

    # Gymnasium.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Start an episode, or continue one from its snapshot.

        Args:
            seed: the seed of the task. Without one, the environment's own generator picks it.
            options: overrides for this episode, `{"task": task}` to replay a task, or `{"snapshot": snapshot}`.

        Returns:
            The brief, or the last observation of a snapshot; and `info`.

        Raises:
            ReplayError: a snapshot's actions have not led to the state that it records.
        """
        super().reset(seed=seed)
        if snapshot := snapshot_in(options):
            text = self._resume(snapshot)
        else:
            overrides = {name: value for name, value in (options or {}).items() if name != "snapshot"}
            given = overrides.pop("task", None)
            chosen = self.options_with(overrides)
            if given is not None:
                task = self._read_task(given)
            else:
                task = self.generate(int(self.np_random.integers(2**63)) if seed is None else seed, overrides)
            text = self._start(task, chosen, is_generated=given is None).brief
        tally = self._current.tally
        return text, self._current.info(reward_terms(tally, tally, self._weights))

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Run the commands in an agent's reply, and grade each change that they make.

        Args:
            action: the reply, as the model wrote it.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`.
        """
        episode = self._current
        if not isinstance(action, str):
            raise TypeError(f"an action is a str, not {type(action).__name__}")
        before, tally = episode.verdict, episode.tally
        if episode.terminated or episode.truncated:
            episode.effects = ()
            info = episode.info(reward_terms(tally, tally, self._weights), valid_action=False)
            return "The episode is over.", 0.0, episode.terminated, episode.truncated, info
        complaint, unrun = self._act(action)
        violations = episode.count_step(readable=not complaint)
        terms = reward_terms(tally, episode.tally, self._weights)
        output, status = complaint or transcript(episode.effects), self._status(before, episode.verdict)
        announced = violations if self.announces_violations else ()
        text = observation(output, unrun, announced, status, episode.strict_status())
        if episode.replaying:
            text = self._check_replay(episode.replaying, action)
        episode.keep_step(action, text)
        info = episode.info(terms, valid_action=not complaint, violations=violations)
        reward = functools.reduce(operator.add, terms.values(), 0.0)  # From Python 3.12, sum() rounds differently.
        return text, reward, episode.terminated, episode.truncated, info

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
    def _current(self) -> LiveEpisode[TaskT]:
        """The episode in progress. Raises `ResetNeeded` if there is none."""
        if self._episode is None:
            raise gym.error.ResetNeeded("there is no episode yet: call reset() first")
        return self._episode

    @property
    def _running_world(self) -> World[TaskT]:
        """The world of the episode in progress. Raises `EmulatorError` if it is gone."""
        self._drop_inherited_world()
        if self._world is None:
            raise EmulatorError("this episode's world has died, was closed, or is another process's: call reset()")
        return self._world

    @property
    def _id(self) -> str | None:
        """The environment's Gymnasium ID, if `gym.make()` has made it."""
        return self.spec.id if self.spec else None

    def _start(self, task: TaskT, options: Options, is_generated: bool = False) -> LiveEpisode[TaskT]:
        """Load a task into the world, and return its episode, which is now the current one."""
        self._episode = None
        self._drop_inherited_world()
        with self._closing_on_failure():
            self._world = self._world or self._make_world()
            verdict = self._world.load(task)
        if not verdict.failing:
            error = NothingToDoError if is_generated else ValueError  # A task that was handed in may be forged.
            raise error(f"task {task.id} has nothing to do: every check holds at its start")
        strict = self._strict_rules(task) if options.strict else None
        tally = Tally(verdict.failing, verdict.failing, bool(strict), verdict.causes, verdict.causes, verdict.diagnosis)
        self._episode = LiveEpisode(task, task.id, options.max_steps, options.strict, verdict, tally, strict)
        self._episode.brief = self._brief(verdict)
        return self._episode

    def _resume(self, snapshot: EpisodeSnapshot) -> str:
        """Start a snapshot's task, play its actions unless a wrapper will, and return the last observation."""
        require_fit(snapshot, self._id, self._weights)
        try:
            task = self._read_task(snapshot.task)
        except ValueError as error:
            raise ValueError(f"the snapshot's task is refused: {error}") from None
        self._start(task, self.options_with(dict(snapshot.options)))
        text = self._check_replay(snapshot)
        try:
            for step in () if snapshot.stepwise else snapshot.steps:
                text = self.step(step.action)[0]
        except BaseException:
            self._episode = None  # Also on Ctrl-C: half a replay is no episode.
            raise
        return text

    def _check_replay(self, snapshot: EpisodeSnapshot, action: str | None = None) -> str:
        """Return the recorded observation of the replay's start, or of its step by `action`, if it has led there again.

        If it has not, the episode is dropped, so that nothing continues from the wrong state.
        """
        episode, self._episode = self._current, None
        text = replayed_observation(snapshot, episode, self._changed_settings, action)
        episode.replaying = snapshot if episode.steps < len(snapshot.steps) else None
        self._episode = episode
        return text

    def _changed_settings(self) -> Iterable[object]:
        """Ask the world what the agent has made of its settings."""
        with self._closing_on_failure():
            return self._running_world.changed_settings()

    @contextlib.contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        """Close the world if a call to it fails, since its state is then unknown. The next reset makes a new one."""
        try:
            yield
        except BaseException as error:
            self.close()
            if shortage := descriptor_shortage(error):
                raise shortage from None
            raise

    def _act(self, action: str) -> tuple[str, int]:
        """Run the commands in an action, and store their effects and the new verdict in the episode.

        Returns the message that tells the agent why the action is unreadable, or an empty string; and how many further
        blocks of commands the reply held that were not run.
        """
        episode = self._current
        episode.effects = ()
        world = self._running_world
        try:
            commands, unrun = read_action(action, self._parse, self.finish_action)
        except UnreadableActionError as error:
            return f"Unreadable action: {clip(printable(str(error)), 1000)}. {self.action_format}", 0
        with self._closing_on_failure():
            effects, episode.verdict = run_commands(
                world,
                commands,
                episode.verdict,
                self._describe,
                self._vertices_of,
                episode.strict,
                episode.wasted,
            )
        episode.effects = tuple(effects)
        episode.wasted += sum(effect.wasted for effect in effects)
        return "", unrun
