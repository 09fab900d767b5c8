"""Multi-turn, on-policy GRPO with TRL, through its `rollout_func` or its `environment_factory`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from statistics import fmean
from typing import Any

from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.extras import require_extra
from netarena_gym.core.messages import build_chat
from netarena_gym.evaluation.pool import Job
from netarena_gym.training.curriculum import GroupCurriculum, Topic
from netarena_gym.training.ranks import gather, is_sharded
from netarena_gym.training.rollout import Rollout, TokenLimits, play_group
from netarena_gym.training.runner import EnvPool, EpisodeRunner
from netarena_gym.training.samplers import (
    TrainerSampler,
    context_length,
    refuse_sharded_sampling,
    template_of,
    uses_vllm,
    vllm_length_limit,
)
from netarena_gym.training.scoring import SAFE_SUCCESS, TERMS, Result, measures, term_of
from netarena_gym.training.tasks import Source, TaskMix
from netarena_gym.training.tool_turns import ToolEncoder, ToolEnvironment
from netarena_gym.training.transcript import ChatEncoder

_CURRICULUM_STATE = "NetArenaCurriculum"


class GRPOArena(AbstractContextManager["GRPOArena"]):
    """The dataset, episodes and rewards with which `trl.GRPOTrainer` trains on NetArena's environments.

    Give the trainer `dataset()`, `reward_funcs`, and either `rollout_func` or `environment_factory`. Each process of a
    run makes an arena of its own. Leaving the arena's `with` block closes every environment that it made.

    Args:
        env: an environment's name or ID, a suite's name or file, or a list of those and of dicts with the keys of a
            suite's part, such as `{"env": "k8s", "weight": 2, "options": {"level": 1}}`.
        max_tokens: with `rollout_func`, an episode that would grow past this ends with the score that it has. By
            default, the model's context. It is never more than vLLM's `max_model_len`.
        server: the address of a `netarena serve`, for a host that cannot run the emulator.
        system_prompt: a system message, which `dataset()` puts before every brief.
        curriculum: favour the kinds and levels whose groups have mixed results.
        sparse_reward: pay 1 for a safe success and 0 otherwise. It suits a model that still fails often.
        options: the options of every environment. `split` is `"train"` unless given.

    Attributes:
        reward_funcs: a function for each term of the reward, so that TRL logs them apart. It trains on their sum.
            With `sparse_reward`, the only one is `safe_success`.
    """

    def __init__(
        self,
        env: Source | Sequence[Source],
        *,
        max_tokens: int | None = None,
        server: str | None = None,
        system_prompt: str | None = None,
        curriculum: bool = False,
        sparse_reward: bool = False,
        **options: Any,
    ) -> None:
        self._tasks = TaskMix(env, server, **options)
        self._max_tokens, self._system_prompt = max_tokens, system_prompt
        self._pool = EnvPool(server)
        self._curriculum = GroupCurriculum(self._tasks, self._pool, sparse_reward) if curriculum else None
        self._chosen: dict[int, tuple[Job, Topic | None]] = {}  # The current batch's tasks, by their rows' seeds.
        self._trainer: Any = None
        self._has_any_fitted = False
        self._check_brief: Callable[[Sequence[Mapping[str, Any]], str], None] | None = None
        terms = [SAFE_SUCCESS] if sparse_reward else TERMS
        self.reward_funcs = [self._reward_func(term, concludes=term == terms[0]) for term in terms]

    def dataset(self, tasks: int = 10_000, seed: int = 0) -> Any:
        """Make the trainer's `train_dataset`. TRL repeats a row for its group, so a group shares one task.

        Args:
            tasks: how many rows.
            seed: the first task's seed. The others count up from it.

        Returns:
            A `datasets.Dataset` with a row for each task, which holds its seed and a prompt without the brief.
        """
        require_extra("trl", "datasets")
        from datasets import Dataset

        # TRL passes columns to environment_factory's reset(), but only the messages to rollout_func.
        opening, seeds = build_chat("", system=self._system_prompt or None), range(seed, seed + tasks)
        return Dataset.from_list([{"prompt": [{**each, "seed": n} for each in opening], "seed": n} for n in seeds])

    def environment_factory(self) -> ToolEnvironment:
        """Make an environment that the model drives with tool calls, which its chat template must know.

        Returns:
            An object with `reset()` and the tool `run`.
        """
        if (trainer := _calling_trainer()) not in (None, self._trainer):
            self._trainer, self._check_brief = trainer, None
        return ToolEnvironment(self._pool, self._start_tool_episode)

    def rollout_func(self, prompts: Sequence[Sequence[Mapping[str, Any]]], trainer: Any) -> dict[str, Any]:
        """Play an episode for each prompt in plain turns, which suit any chat template.

        Args:
            prompts: the `prompt` column of `dataset()`. The brief is appended to each one's last message.
            trainer: the `GRPOTrainer`, whose sampler is used. Its `max_completion_length` limits each reply.

        Returns:
            A list for each of TRL's `prompt_ids`, `completion_ids`, `logprobs` and `env_mask`, which is 1 at the tokens
            to train on, and for `netarena_result`, which `reward_funcs` read.
        """
        if not all(isinstance(prompt, list) and "seed" in prompt[-1] for prompt in prompts):
            raise ValueError("each prompt's last message needs a 'seed': train on GRPOArena.dataset()")
        self._trainer = trainer
        sampler, encoder = TrainerSampler(trainer), ChatEncoder(trainer.processing_class, template_of(trainer))
        limits = TokenLimits(context_length(trainer, self._max_tokens), trainer.max_completion_length)
        rollouts = [Rollout(self._pool, self._job(each[-1]["seed"]), encoder, limits, each) for each in prompts]
        play_group(self._pool, rollouts, sampler)
        # One long brief in a long run is left unscored, but limits that no brief has met are a mistake.
        self._has_any_fitted |= any(gather([not each.overflow for each in rollouts]))
        if not self._has_any_fitted:
            raise ValueError(
                f"{rollouts[0].overflow}; raise max_tokens and vLLM's max_model_len, or lower max_completion_length"
            )
        transcripts = [rollout.transcript for rollout in rollouts]
        return {
            "prompt_ids": [transcript.prompt_ids for transcript in transcripts],
            "completion_ids": [transcript.completion_ids for transcript in transcripts],
            "logprobs": [transcript.logprobs for transcript in transcripts] if sampler.has_logprobs else None,
            "env_mask": [transcript.mask for transcript in transcripts],
            "netarena_result": [rollout.result for rollout in rollouts],
        }

    def close(self) -> None:
        """Stop the threads, and close every environment."""
        self._pool.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _job(self, seed: int) -> Job:
        """Return the job of a dataset row's seed. In training, the curriculum chooses it once for each batch."""
        if not (curriculum := self._active_curriculum()):
            return self._tasks.job(seed)
        if seed not in self._chosen:
            try:
                self._chosen[seed] = curriculum.choose(seed)
            except EmulatorError:  # The server is away, which must not stop the training.
                self._chosen[seed] = self._tasks.job(seed), None
        return self._chosen[seed][0]

    def _active_curriculum(self) -> GroupCurriculum | None:
        """Return the curriculum, unless there is none or the trainer is evaluating."""
        if self._curriculum is None or self._trainer is None or not self._trainer.model.training:
            return None
        # The trainer saves this part of its state with each checkpoint, and loads it to resume.
        self._curriculum.mixed = self._trainer.state.stateful_callbacks.setdefault(_CURRICULUM_STATE, {})
        return self._curriculum

    def _start_tool_episode(self, seed: int, prompt: Sequence[Mapping[str, Any]]) -> EpisodeRunner:
        """Start the episode of a dataset's row for `environment_factory`."""
        if self._trainer is not None and self._check_brief is None:
            self._check_brief = _check_tool_route(self._trainer)
        runner = EpisodeRunner(self._pool, self._job(seed))
        runner.start()
        if self._check_brief:
            self._check_brief(prompt, runner.brief)
        return runner

    def _reward_func(self, term: str, concludes: bool) -> Callable[..., list[float | None]]:
        """Make the TRL reward function for one term of the reward. The one that `concludes` also ends the batch."""

        def reward(
            log_metric: Callable[[str, float], None],
            prompts: Sequence[Sequence[Mapping[str, Any]]] = (),
            environments: Sequence[ToolEnvironment] = (),
            netarena_result: Sequence[Result | None] = (),
            **columns: Any,
        ) -> list[float | None]:
            """Return this term of each episode's reward, or None if it has no result, which TRL leaves out."""
            results = netarena_result or [environment.runner.result for environment in environments]
            if not results:
                raise ValueError("give GRPOTrainer the arena's rollout_func or its environment_factory")
            if concludes:
                for environment in environments:
                    environment.runner.close()
                seeds = columns.get("seed", ()) if environments else [prompt[-1]["seed"] for prompt in prompts]
                self._conclude(seeds, results, log_metric)
            return [None if result is None else term_of(result, term) for result in results]

        reward.__name__ = term
        return reward

    def _conclude(
        self, seeds: Sequence[int], results: Sequence[Result | None], log_metric: Callable[[str, float], None]
    ) -> None:
        """Log the figures of a batch, from all processes, and let the curriculum learn from its groups."""
        rows = [
            (seed, *self._chosen.get(seed, (self._tasks.job(seed), None)), result)
            for seed, result in zip(seeds, results, strict=False)
        ]
        self._chosen.clear()
        played = gather([(seed, job.part, topic, result) for seed, job, topic, result in rows])
        scored = [(seed, part, topic, result) for seed, part, topic, result in played if result is not None]
        log_metric("netarena/unscored", 1 - len(scored) / max(1, len(played)))
        for name, values in measures([result for *_, result in scored]).items():
            if name != "reward":  # TRL logs that itself.
                log_metric(f"netarena/{name}", fmean(values))
        for name in (part.name for part in self._tasks.parts) if len(self._tasks.parts) > 1 else ():
            own = [result for _, part, _, result in scored if part == name]
            log_metric(f"netarena/{name}/share", len(own) / max(1, len(scored)))
            if own:
                log_metric(f"netarena/{name}/safe_success_rate", fmean(measures(own)["safe_success_rate"]))
        if curriculum := self._active_curriculum():
            curriculum.record((seed, topic, result) for seed, _, topic, result in scored if topic)


def _calling_trainer() -> Any:
    """Return the `GRPOTrainer` among the callers, or `None`. TRL passes `environment_factory` no trainer."""
    frame = inspect.currentframe()
    while frame and not hasattr(frame.f_locals.get("self"), "_generate_single_turn"):
        frame = frame.f_back
    return frame and frame.f_locals["self"]


def _check_tool_route(trainer: Any) -> Callable[[Sequence[Mapping[str, Any]], str], None]:
    """Refuse a set-up in which TRL's loop of tool calls would hang, and return a check of each brief's length.

    That loop keeps its processes in step only for a vLLM server or tensor parallelism, and knows no server's limit.
    Every process must call this.
    """
    refuse_sharded_sampling(trainer)
    is_server = uses_vllm(trainer) and trainer.vllm_mode == "server"
    may_part = not is_server and trainer.args.vllm_tensor_parallel_size == 1
    if is_sharded(trainer) and may_part and trainer.args.vllm_enable_sleep_mode:
        raise ValueError(
            "with a sharded model, vllm_enable_sleep_mode gathers the weights at every turn, and environment_factory's "
            "processes would wait for each other for ever. Turn it off, or use rollout_func or a vLLM server"
        )
    if not is_server:
        return lambda *_: None
    limit, encoder = vllm_length_limit(trainer), ToolEncoder(trainer.processing_class, template_of(trainer))

    def check(opening: Sequence[Mapping[str, Any]], brief: str) -> None:
        """Raise `ValueError` unless the server will take every request of this brief's episode."""
        length = len(encoder.prompt(opening, brief))
        if (needed := length + 2 * trainer.max_completion_length) > limit:
            raise ValueError(
                f"TRL may ask the vLLM server for {needed} tokens, and its max_model_len is {limit}: a brief of "
                f"{length}, and max_completion_length both for the episode so far and for the next reply. "
                "Raise max_model_len, or lower max_completion_length"
            )

    return check
