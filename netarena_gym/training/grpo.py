"""Multi-turn, on-policy GRPO with TRL, through its `rollout_func` or its `environment_factory`."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from statistics import fmean
from typing import Any

from netarena_gym.agents.base import require_extra
from netarena_gym.agents.kv_cache import KVCache, prefix_caching, supports_prefix_caching
from netarena_gym.core.messages import build_chat
from netarena_gym.remote.env import make
from netarena_gym.training.runner import EpisodeRunner
from netarena_gym.training.scoring import Result, measures
from netarena_gym.training.transcript import Transcript

_TERMS = ("correctness", "safety", "latency", "format")
_MAX_THREADS = 256


class GRPOArena(AbstractContextManager["GRPOArena"]):
    """The dataset, episodes and rewards with which `trl.GRPOTrainer` trains on a NetArena environment.

    Give the trainer `dataset()`, `reward_funcs`, and either `rollout_func` or `environment_factory`. Leaving the
    arena's `with` block closes every environment that it made.

    Args:
        env: a command-line name or a Gymnasium ID.
        max_tokens: with `rollout_func`, an episode that would grow past this ends with the score that it has. By
            default, the model's context.
        server: the address of a `netarena serve`, for a host that cannot run the emulator.
        options: the environment's options.

    Attributes:
        reward_funcs: a function for each term of the reward, so that TRL logs them apart. It trains on their sum.
    """

    def __init__(self, env: str, *, max_tokens: int | None = None, server: str | None = None, **options: Any) -> None:
        self._name, self._server, self._options, self._max_tokens = env, server, options, max_tokens
        self._threads = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="netarena-grpo")
        self._runners: list[EpisodeRunner] = []
        self._rollout_runners = [self._new_runner()]  # Made at once, so that bad options fail here.
        self.reward_funcs = [_reward_func(term) for term in _TERMS]

    def dataset(self, tasks: int = 10_000, seed: int = 0) -> Any:
        """Make the trainer's `train_dataset`. TRL repeats a row for its group, so a group shares one task.

        Args:
            tasks: how many rows.
            seed: the first task's seed. The others count up from it.

        Returns:
            A `datasets.Dataset` with a row for each task, which holds its seed and an empty prompt.
        """
        require_extra("trl", "datasets")
        from datasets import Dataset

        # TRL passes columns to environment_factory's reset(), but only the messages to rollout_func.
        seeds = range(seed, seed + tasks)
        return Dataset.from_list([{"prompt": [{"role": "user", "content": "", "seed": n}], "seed": n} for n in seeds])

    def environment_factory(self) -> "ToolEnvironment":
        """Make an environment that the model drives with tool calls, which its chat template must know.

        Returns:
            An object with `reset()` and the tool `run`, on an emulator of its own.
        """
        return ToolEnvironment(self._new_runner(), self._threads)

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
        self._rollout_runners += [self._new_runner() for _ in range(len(prompts) - len(self._rollout_runners))]
        runners = self._rollout_runners[: len(prompts)]
        briefs = self._threads.map(EpisodeRunner.reset, runners, [prompt[-1]["seed"] for prompt in prompts])
        template = {"chat_template": trainer.chat_template, **trainer.chat_template_kwargs}
        transcripts = [
            Transcript(trainer.processing_class, [*earlier, *build_chat(last["content"] + brief)], template)
            for (*earlier, last), brief in zip(prompts, briefs, strict=True)
        ]
        has_logprobs = self._play(dict(zip(transcripts, runners, strict=True)), trainer)
        return {
            "prompt_ids": [transcript.prompt_ids for transcript in transcripts],
            "completion_ids": [transcript.completion_ids for transcript in transcripts],
            "logprobs": [transcript.logprobs for transcript in transcripts] if has_logprobs else None,
            "env_mask": [
                transcript.sampled if runner.result else [0] * len(transcript.sampled)
                for runner, transcript in zip(runners, transcripts, strict=True)
            ],
            "netarena_result": [runner.result for runner in runners],
        }

    def close(self) -> None:
        """Stop the threads, and close every environment."""
        self._threads.shutdown(cancel_futures=True)
        for runner in self._runners:
            runner.env.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _play(self, runners: Mapping[Transcript, EpisodeRunner], trainer: Any) -> bool:
        """Take turns until every episode has ended, and return whether the sampler reports log-probabilities."""
        context = self._max_tokens or trainer.model.config.get_text_config().max_position_embeddings
        room = context - trainer.max_completion_length
        if (longest := max(len(transcript.ids) for transcript in runners)) > room:
            raise ValueError(
                f"a brief of {longest} tokens and a reply of {trainer.max_completion_length} do not fit in {context}; "
                "raise max_tokens, or lower max_completion_length"
            )
        playing = {transcript: KVCache() for transcript in runners}
        while playing:
            ids, logprobs = _sample(trainer, playing)
            replies = [each.add_reply(ids[row], logprobs and logprobs[row]) for row, each in enumerate(playing)]
            observations = self._threads.map(EpisodeRunner.step, [runners[each] for each in playing], replies)
            for transcript, observation in zip(list(playing), observations, strict=True):
                if runners[transcript].over or not transcript.add_observation(observation, room):
                    del playing[transcript]  # This frees its cache.
        return logprobs is not None

    def _new_runner(self) -> EpisodeRunner:
        """Make one more environment, which `close()` will close."""
        self._runners.append(EpisodeRunner(make(self._name, self._server, **self._options)))
        return self._runners[-1]


def _sample(trainer: Any, caches: Mapping[Transcript, KVCache]) -> tuple[Any, Any]:
    """Sample the next reply of each transcript, and return the token IDs and the log-probabilities, if any.

    The trainer's own sampler is used, so that its temperature and its back end apply. Without the caches, it would read
    each whole transcript again at every turn.
    """
    cacheable = supports_prefix_caching(trainer.model) and not trainer.generation_config.cache_implementation
    with prefix_caching(trainer.model, list(caches.values())) if cacheable else nullcontext():
        ids, logprobs, _ = trainer._generate_single_turn([transcript.ids for transcript in caches], None, {}, 1)
    return ids, logprobs


class ToolEnvironment:
    """An environment whose one tool, `run`, a model calls, in the form that TRL's `environment_factory` returns.

    TRL makes a tool of each public method but `reset`, and shows the model its signature and docstring.

    Args:
        runner: the environment on which the episodes are played.
        threads: where the steps run, so that they do not block TRL's event loop.
    """

    def __init__(self, runner: EpisodeRunner, threads: Executor) -> None:
        self.runner = runner
        self._threads = threads
        self._turn = asyncio.Lock()

    def reset(self, seed: int, **_: Any) -> str:
        """Start the episode of a dataset row's `seed`, and return its brief."""
        return self.runner.reset(seed)

    async def run(self, command: str):  # type: ignore[no-untyped-def]  # A return type would be put in the prompt.
        """Run commands, and get their output.

        Args:
            command: The commands, written as the task says.
        """
        action = command if isinstance(command, str) else json.dumps(command)
        async with self._turn:  # TRL starts all calls at once, and those of one reply must keep their order.
            return await asyncio.get_running_loop().run_in_executor(self._threads, self.runner.step, action)


def _reward_func(term: str) -> Callable[..., list[float | None]]:
    """Make the TRL reward function for one term of the reward. The first term's also logs the rates."""

    def reward(
        log_metric: Callable[[str, float], None],
        environments: Sequence[ToolEnvironment] = (),
        netarena_result: Sequence[Result | None] = (),
        **_: Any,
    ) -> list[float | None]:
        """Return this term of each episode's reward, or None if it has no result. The first term also logs rates."""
        results = netarena_result or [environment.runner.result for environment in environments]
        if not results:
            raise ValueError("give GRPOTrainer the arena's rollout_func or its environment_factory")
        if term == _TERMS[0]:
            _log_rates(results, log_metric)
        return [None if result is None else result[term] for result in results]  # TRL leaves None out of its group.

    reward.__name__ = term
    return reward


def _log_rates(results: Sequence[Result | None], log_metric: Callable[[str, float], None]) -> None:
    """Log a batch's share of unscored episodes, its rates, and its mean commands and changes."""
    scored = [result for result in results if result is not None]
    log_metric("netarena/unscored", 1 - len(scored) / len(results))
    if scored:
        for name, values in measures(scored).items():
            if name != "reward":  # TRL logs that itself.
                log_metric(f"netarena/{name}", fmean(values))
