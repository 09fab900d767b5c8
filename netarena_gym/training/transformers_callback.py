"""Evaluating a language model on live tasks while `transformers.Trainer`, or one of TRL's, trains it."""

from pathlib import Path
from typing import Any

from netarena_gym.agents.base import require_extra
from netarena_gym.agents.local import TransformersAgent
from netarena_gym.evaluation import Episode, Job, rollout
from netarena_gym.remote.env import make
from netarena_gym.training.scoring import BestCheckpoint, figures
from netarena_gym.training.tool_agent import ToolCallingAgent

require_extra("trl", "transformers")

from transformers import TrainerCallback  # noqa: E402


class TransformersEvalCallback(TrainerCallback):  # type: ignore[misc]
    """A trainer's callback that evaluates the model on live tasks, and keeps the best checkpoint.

    It plays the same test tasks at the start, every `every` steps and at the end, with greedy decoding. The figures go
    to the trainer's log as `eval_netarena/...`. The best model is saved in `best` under the trainer's `output_dir`,
    with its figures in `netarena.json`.

    Args:
        trainer: the trainer that this is added to, with `trainer.add_callback()`.
        env: a command-line name or a Gymnasium ID.
        every: the optimiser steps between evaluations.
        episodes: how many tasks, from seed 0.
        max_tokens: the most tokens in one reply.
        tool_calls: whether the model is trained on tool calls, and not on plain turns.
        workers: how many episodes run at once, and so the size of a batch.
        server: the address of a `netarena serve`, for a host that cannot run the emulator.
        options: the environment's options. `split` is `"test"` unless given.
    """

    def __init__(
        self,
        trainer: Any,
        env: str,
        *,
        every: int,
        episodes: int = 60,
        max_tokens: int = 256,
        tool_calls: bool = False,
        workers: int = 8,
        server: str | None = None,
        **options: Any,
    ) -> None:
        if every < 1 or episodes < 1:
            raise ValueError(f"every and episodes must be 1 or more, not {every} and {episodes}")
        options = {"split": "test", **options}
        make(env, server, **options).close()  # Bad options fail now, not in the middle of training.
        self._trainer, self._every, self._workers, self._max_tokens = trainer, every, workers, max_tokens
        self._agent_type = ToolCallingAgent if tool_calls else TransformersAgent
        self._jobs = [Job(env, seed, options, index=seed) for seed in range(episodes)]
        self._best = BestCheckpoint(Path(trainer.args.output_dir, "best"))
        self._server, self._evaluated_at = server, -1

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Evaluate the untrained model, or take up the best figures of a run that resumes.

        Args:
            args: the trainer's `TrainingArguments`.
            state: its `TrainerState`.
            control: its `TrainerControl`.
        """
        if state.global_step:
            self._best.resume()
        else:
            self._evaluate(state, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Evaluate the model at every `every`-th step. The arguments are those of `on_train_begin`."""
        if state.global_step % self._every == 0:
            self._evaluate(state, control)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Evaluate the final model, unless the last step did. The arguments are those of `on_train_begin`."""
        if state.global_step != self._evaluated_at:
            self._evaluate(state, control)

    def _evaluate(self, state: Any, control: Any) -> None:
        """In the main process, play the tasks, log the figures, and save the model if it is the best so far."""
        self._evaluated_at = state.global_step
        if not state.is_world_process_zero:
            return
        model = self._trainer.model
        modes, should_log = {module: module.training for module in model.modules()}, control.should_log
        # The model stays in eval mode while we log, or TRL's trainers would flush their training figures into our line.
        model.eval()
        try:
            agent = self._agent_type(model, self._trainer.processing_class, "trainee", max_tokens=self._max_tokens)
            results = rollout(self._jobs, agent, workers=self._workers, server=self._server)
            logged = figures([dict(each) for each in results if isinstance(each, Episode)], len(self._jobs))
            self._trainer.log({f"eval_netarena/{name}": value for name, value in logged.items()})
        finally:
            for module, training in modes.items():
                module.training = training
            control.should_log = should_log  # Trainer.log() clears this, which would skip the trainer's own log.
        # Without `_internal_call`, saving may push to the Hub.
        self._best.save_if_better(
            state.global_step, logged, lambda folder: self._trainer.save_model(str(folder), _internal_call=True)
        )
