"""Evaluating a stable-baselines3 policy on live tasks while it learns."""

import inspect
import os
from pathlib import Path
from typing import Any

from netarena_gym.agents.base import require_extra
from netarena_gym.core.episode import EpisodeState
from netarena_gym.remote.env import make
from netarena_gym.training.scoring import BestCheckpoint, Result, figures
from netarena_gym.wrappers import NumericRouting

require_extra("sb3", "stable_baselines3")

from stable_baselines3.common.callbacks import BaseCallback  # noqa: E402


class SB3EvalCallback(BaseCallback):  # type: ignore[misc]
    """A stable-baselines3 callback that evaluates the policy on live routing tasks, and keeps the best model.

    It plays the same test tasks at the start, every `every` time steps and at the end, with the likeliest actions. The
    figures go to the model's logger as `eval/...`.

    Args:
        folder: where the best model is saved as `model.zip`, with its figures in `netarena.json`.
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
            model: any policy that has `predict()`. It is given `action_masks` if it takes them.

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
        self._best.save_if_better(self.num_timesteps, logged, lambda folder: self.model.save(folder / "model.zip"))

    def _play(self, model: Any, seed: int) -> Result | None:
        """Play one task, and return its result, or `None` if the emulator failed."""
        takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        state = EpisodeState(self._env, seed)
        while not state.over:
            masks = {"action_masks": self._env.action_masks()} if takes_masks else {}
            action, _ = model.predict(state.observation, deterministic=True, **masks)
            state.step(int(action))
        return None if state.info["emulator_error"] else state.result()
