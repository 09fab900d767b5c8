"""Evaluating a language model on live tasks while `transformers.Trainer`, or one of TRL's, trains it."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

from netarena_gym.core.extras import require_extra
from netarena_gym.core.messages import build_chat
from netarena_gym.evaluation.pool import Job
from netarena_gym.training.ranks import from_main, gather
from netarena_gym.training.rollout import BatchSampler, Rollout, TokenLimits, play_group
from netarena_gym.training.runner import EnvPool
from netarena_gym.training.samplers import (
    GreedySampler,
    GreedyVLLMSampler,
    context_length,
    refuse_sharded_sampling,
    template_of,
    uses_vllm,
)
from netarena_gym.training.scoring import BestCheckpoint, Result, figures
from netarena_gym.training.tasks import Source, TaskMix
from netarena_gym.training.tool_turns import ToolEncoder, ToolRollout
from netarena_gym.training.transcript import ChatEncoder

require_extra("trl", "transformers")

from transformers import TrainerCallback  # noqa: E402


class TransformersEvalCallback(TrainerCallback):  # type: ignore[misc]
    """A trainer's callback that evaluates the model on live tasks, and keeps the best checkpoint.

    It plays the same test tasks at the start, every `every` steps and at the end, with greedy decoding, and with the
    rollout that GRPO trains on. The system prompt and the chat template's arguments are the training's. The processes
    of a run share the tasks, and use the trainer's vLLM if it has one.

    The figures go to the trainer's log as `eval_netarena/...`. The best model is saved in `best` under the trainer's
    `output_dir`, with its figures in `netarena.json`.

    Args:
        trainer: the trainer that this is added to in every process, with `trainer.add_callback()`.
        env: an environment, a suite or a list of them, as for `GRPOArena`.
        every: the optimiser steps between evaluations.
        episodes: how many tasks, from seed 0.
        max_tokens: the most tokens in one reply.
        tool_calls: whether the model is trained on tool calls, and not on plain turns. A trainer that has an
            `environment_factory` implies it.
        workers: how many episodes run at once in each process, and so the size of a batch.
        server: the address of a `netarena serve`, for a host that cannot run the emulator.
        system_prompt: a system message. By default, that of the first row of the trainer's dataset.
        options: the options of every environment. `split` is `"test"` unless given.
    """

    def __init__(
        self,
        trainer: Any,
        env: Source | Sequence[Source],
        *,
        every: int,
        episodes: int = 60,
        max_tokens: int = 256,
        tool_calls: bool = False,
        workers: int = 8,
        server: str | None = None,
        system_prompt: str | None = None,
        **options: Any,
    ) -> None:
        if min(every, episodes, workers) < 1:
            raise ValueError(f"every, episodes and workers must be 1 or more, not {every}, {episodes} and {workers}")
        refuse_sharded_sampling(trainer, ", or leave the callback out and run `netarena eval` on the checkpoints")
        tasks = TaskMix(env, server, **{"split": "test", **options})
        self._jobs = [tasks.job(seed) for seed in range(episodes)]
        self._trainer, self._every, self._workers, self._max_tokens = trainer, every, workers, max_tokens
        row: Mapping[str, Any] = next(iter(trainer.train_dataset or ()), {})
        self._opening = _opening_of(row) if system_prompt is None else build_chat("", system=system_prompt or None)
        has_factory = getattr(trainer, "environment_factories", None) is not None
        encoder_type = ToolEncoder if tool_calls or has_factory else ChatEncoder
        template = {**template_of(trainer), **(row.get("chat_template_kwargs") or {})}
        self._encoder = encoder_type(trainer.processing_class, template)
        # With environment_factory, max_completion_length limits the whole episode, and not the reply that follows.
        self._max_completion = trainer.max_completion_length + max_tokens if has_factory else None
        if not has_factory and max_tokens < getattr(trainer, "max_completion_length", 0):
            logging.getLogger(__name__).warning(
                "Evaluation cuts replies at max_tokens=%d, but training at %d.",
                max_tokens,
                trainer.max_completion_length,
            )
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
        """Evaluate the model at every `every`-th step and the last. The arguments are those of `on_train_begin`."""
        # In `on_train_end`, the trainer would no longer print the figures.
        if state.global_step % self._every == 0 or state.global_step == state.max_steps:
            self._evaluate(state, control)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Evaluate the final model of a run that was stopped early. The arguments are those of `on_train_begin`."""
        if state.global_step != self._evaluated_at:
            self._evaluate(state, control)

    def _evaluate(self, state: Any, control: Any) -> None:
        """Play the tasks, log the figures, and save the model if it is the best so far. Every process takes part."""
        self._evaluated_at = state.global_step
        model = self._trainer.model
        modes, should_log = {module: module.training for module in model.modules()}, control.should_log
        # The model stays in eval mode while we log, or TRL's trainers would flush their training figures into our line.
        model.eval()
        try:
            logged = figures(self._play(), len(self._jobs))
            self._trainer.log({f"eval_netarena/{name}": value for name, value in logged.items()})
        finally:
            for module, training in modes.items():
                module.training = training
            control.should_log = should_log  # Trainer.log() clears this, which would skip the trainer's own log.
        if from_main(self._best.is_beaten_by(logged)):
            if state.is_world_process_zero:
                self._best.save_if_better(state.global_step, logged, self._save)
            else:  # A sharded model is gathered from all processes.
                self._save(Path(self._trainer.args.output_dir, "best"))

    def _save(self, folder: Path) -> None:
        """Save the whole model in a folder."""
        # With any other type of state dict, the trainer saves nothing of a model that FSDP shards.
        fsdp = self._trainer.accelerator.state.fsdp_plugin if self._trainer.is_fsdp_enabled else None
        with mock.patch.object(fsdp, "state_dict_type", "FULL_STATE_DICT") if fsdp else nullcontext():
            self._trainer.save_model(str(folder), _internal_call=True)  # Otherwise it may push to the Hub.

    def _play(self) -> list[Result]:
        """Play this process's share of the tasks, and return the scored results of all processes."""
        trainer, accelerator = self._trainer, self._trainer.accelerator
        sampler_type = GreedyVLLMSampler if uses_vllm(trainer) else GreedySampler
        sampler: BatchSampler = sampler_type(trainer, self._max_tokens)
        limits = TokenLimits(context_length(trainer), self._max_tokens, self._max_completion)
        share = self._jobs[accelerator.process_index :: accelerator.num_processes]
        # Each process plays as many batches as the others, even empty ones, since vLLM needs them all.
        batches = math.ceil(len(self._jobs) / accelerator.num_processes / self._workers)
        played: list[tuple[Result | None, str]] = []
        with EnvPool(self._server) as pool:
            for first in range(0, batches * self._workers, self._workers):
                rollouts = [self._rollout(pool, job, limits) for job in share[first : first + self._workers]]
                play_group(pool, rollouts, sampler)
                played += [(rollout.result, rollout.overflow) for rollout in rollouts]
        played = gather(played)
        if all(overflow for _, overflow in played):
            raise ValueError(f"{played[0][1]}; lower the callback's max_tokens, or choose smaller tasks")
        return [result for result, _ in played if result is not None]

    def _rollout(self, pool: EnvPool, job: Job, limits: TokenLimits) -> Rollout:
        """Return a job's rollout, in plain turns or by tool calls."""
        if isinstance(self._encoder, ToolEncoder):
            return ToolRollout(pool, job, self._encoder, limits, self._opening)
        return Rollout(pool, job, self._encoder, limits, self._opening)


def _opening_of(row: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
    """Return the messages that come before the brief in a row of `GRPOArena.dataset()`, or of exported data."""
    prompt = row.get("prompt")
    if isinstance(prompt, list) and "seed" in prompt[-1]:
        return prompt
    messages = row.get("messages") or (prompt if isinstance(prompt, list) else [])
    return [message for message in messages[:1] if message["role"] == "system"]
