"""Evaluating a stable-baselines3 policy on live tasks while it learns."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from netarena_gym.core.episode import EpisodeState
from netarena_gym.core.extras import require_extra
from netarena_gym.remote.env import make
from netarena_gym.training.scoring import BestCheckpoint, Result, figures
from netarena_gym.wrappers import NumericRouting
from netarena_gym.wrappers.numeric.wrapper import Vector

require_extra("sb3", "stable_baselines3")

from stable_baselines3.common.callbacks import BaseCallback  # noqa: E402
from stable_baselines3.common.vec_env import StackedObservations, VecEnvWrapper, VecFrameStack, VecNormalize  # noqa: E402


class SB3EvalCallback(BaseCallback):  # type: ignore[misc]
    """A stable-baselines3 callback that evaluates the policy on live routing tasks, and keeps the best model.

    It plays the same test tasks at the start, every `every` time steps and at the end, with the likeliest actions. The
    figures go to the model's logger as `eval/...`. If the model's environment has a `VecNormalize`, the policy sees
    observations that are normalised by its current statistics, which do not change, and the rewards are the raw ones.

    Args:
        folder: where the best model is saved as `model.zip`, with its figures in `netarena.json` and the statistics of
            a `VecNormalize` in `vecnormalize.pkl`.
        every: the time steps between evaluations.
        episodes: how many tasks, from seed 0.
        server: the address of a `netarena serve`, for a host that cannot run the emulator.
        options: the routing environment's options. `split` is `"test"` unless given.

    Attributes:
        history: the figures of each evaluation so far, with its `step`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        every: int,
        episodes: int = 100,
        server: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if every < 1 or episodes < 1:
            raise ValueError(f"every and episodes must be 1 or more, not {every} and {episodes}")
        self.history: list[dict[str, float]] = []
        self._env = NumericRouting(make("routing", server, **{"split": "test", **options}))
        self._best = BestCheckpoint(Path(folder))
        self._every, self._episodes, self._updated = every, episodes, False

    def score(self, model: Any) -> dict[str, float]:
        """Evaluate a policy on the callback's tasks, without logging or saving anything.

        Args:
            model: any policy that has `predict()`. It is given `action_masks` if it takes them. The
                `VecNormalize` and `VecFrameStack` that it was trained or loaded with are applied.

        Returns:
            `episodes` and `unscored`; and `success_rate`, `safe_rate`, `safe_success_rate`, `cause_fixed_rate`,
            `changes`, `commands` and `reward`, each with the `_low` and `_high` ends of its 95% interval.
        """
        with self._env:
            played = [self._play(model, seed) for seed in range(self._episodes)]
        return figures([episode for episode in played if episode], self._episodes)

    def _on_training_start(self) -> None:
        """Evaluate the first policy. A run that resumes first takes up its best figures."""
        if self.num_timesteps:
            self._best.resume()
        self._evaluate()

    def _on_step(self) -> bool:
        """Evaluate at each multiple of `every` time steps, and return True so that training goes on."""
        if self.num_timesteps // self._every > self.history[-1]["step"] // self._every:
            self._evaluate()
        return True

    def _on_rollout_end(self) -> None:
        """Note that a rollout has ended, which an update of the policy follows."""
        self._updated = True  # The policy learns after each rollout.

    def _on_training_end(self) -> None:
        """Evaluate the final policy, if it has learnt since the last evaluation."""
        if self._updated:  # The last update comes after the last step, unless a callback stopped the training.
            self._evaluate()

    def _evaluate(self) -> None:
        """Score the model that is being trained, log the figures, and save it if it is the best so far."""
        self._updated = False
        training = self.model.policy.training
        logged = self.score(self.model)
        self.model.policy.set_training_mode(training)
        self.history.append({"step": self.num_timesteps, **logged})
        for name, value in logged.items():
            self.logger.record(f"eval/{name}", value)
        self.logger.dump(self.num_timesteps)
        self._best.save_if_better(self.num_timesteps, logged, self._save)

    def _save(self, folder: Path) -> None:
        """Save the model, and beside it the statistics that it was scored with, in place of any earlier ones."""
        self.model.save(folder / "model.zip")
        for earlier in (*folder.glob("vecnormalize.pkl"), *folder.glob("vecnormalize-[0-9].pkl")):
            earlier.unlink()
        normalisers = [each for each in _wrappers_of(self.model) if isinstance(each, VecNormalize)]
        for number, each in enumerate(normalisers, start=1):
            each.save(folder / ("vecnormalize.pkl" if number == 1 else f"vecnormalize-{number}.pkl"))

    def _play(self, model: Any, seed: int) -> Result | None:
        """Play one task, and return its result, or `None` if the emulator failed."""
        takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        state = EpisodeState(self._env, seed)
        transforms = _observation_transforms(model)
        while not state.over:
            observation = state.observation
            for transform in transforms:
                observation = transform(observation)
            masks = {"action_masks": self._env.action_masks()} if takes_masks else {}
            action, _ = model.predict(observation, deterministic=True, **masks)
            state.step(int(action))
        return None if state.info["emulator_error"] else state.result()


def _wrappers_of(model: Any) -> list[Any]:
    """Return the wrappers of a model's vector environment, innermost first. A policy without one has none."""
    wrappers, env = [], getattr(model, "env", None)
    while isinstance(env, VecEnvWrapper):
        wrappers.append(env)
        env = env.venv
    return wrappers[::-1]


def _observation_transforms(model: Any) -> list[Callable[[Vector], Vector]]:
    """Return what a model's vector wrappers do to the observations of one new episode, in order."""
    return [
        each.normalize_obs if isinstance(each, VecNormalize) else _frame_stack(each)
        for each in _wrappers_of(model)
        if isinstance(each, VecNormalize | VecFrameStack)
    ]


def _frame_stack(wrapper: Any) -> Callable[[Vector], Vector]:
    """Return a function that stacks one episode's observations as a `VecFrameStack` does, in a buffer of its own."""
    stack = StackedObservations(1, wrapper.stacked_obs.n_stack, wrapper.venv.observation_space)
    return lambda observation: stack.update(observation[None], [False], [{}])[0][0]
