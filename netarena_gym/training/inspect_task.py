"""The environments as an Inspect task: `inspect eval netarena_gym/netarena -T env=routing`."""

import math
from collections.abc import Sequence
from typing import Any

from netarena_gym.core.messages import FinishReason, Reply
from netarena_gym.training.adapter import METRICS, closing_pool, episode_metrics, importing, seeds, system_text
from netarena_gym.training.runner import EpisodeRunner
from netarena_gym.training.tasks import Source, TaskMix, job_from_json, job_to_json

with importing("inspect-ai>=0.3.299,<0.4"):
    from inspect_ai import Task, task
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ContentReasoning, ModelOutput
    from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
    from inspect_ai.solver import Generate, Solver, TaskState, solver

__all__ = ["netarena"]

_RESULT, _FAILURE = "netarena:result", "netarena:failure"
_SCORES = (*METRICS, "reward")
_FINISH_REASONS: dict[str, FinishReason] = {"max_tokens": "length", "content_filter": "content_filter"}


@task
def netarena(
    env: Source | Sequence[Source] = "routing",
    episodes: int = 100,
    seed: int = 0,
    system_prompt: str | None = None,
    server: str | None = None,
    **options: Any,
) -> Task:
    """Evaluate a model on live networks, with one sample for each task.

    Args:
        env: an environment's name or ID, a suite's name or file, a dict with the keys of a suite's part, or a list of
            them.
        episodes: the number of tasks.
        seed: the first task's seed.
        system_prompt: a system message to put before each brief.
        server: the address of a `netarena serve` that runs the environments.
        options: the environments' options. `split` is `"test"` unless it is given.
    """
    numbers, mix = seeds(seed, episodes), TaskMix(env, server, **{"split": "test", **options})
    opening = [ChatMessageSystem(content=system_prompt)] if system_text(system_prompt) else []
    samples = [
        Sample(
            # The brief is known only when the episode starts, and then replaces this user message.
            input=[*opening, ChatMessageUser(content=f"{job.part}, seed {job.seed}")],
            id=job.seed,
            metadata={"part": job.part, "netarena_job": job_to_json(job)},
        )
        for job in map(mix.job, numbers)
    ]
    return Task(dataset=samples, solver=play_episode(server), scorer=episode_score())


@solver
def play_episode(server: str | None) -> Solver:
    """Return the solver, which plays a sample's episode in plain turns."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        job = job_from_json(state.metadata["netarena_job"])
        async with closing_pool(server) as pool, pool.episode(job) as runner:
            _keep(state, runner)
            state.user_prompt.text = runner.brief
            while not runner.over:
                state = await generate(state, tool_calls="none")
                if state.output.stop_reason == "model_length":
                    if not runner.result or not runner.result["commands"]:
                        runner.leave_unscored("the brief and a reply do not fit in the model's context")
                        _keep(state, runner)
                    break
                observation = await pool.call(runner.answer, _reply(state.output))
                _keep(state, runner)
                if not runner.over:
                    state.messages.append(ChatMessageUser(content=observation))
        return state

    return solve


def _keep(state: TaskState, runner: EpisodeRunner) -> None:
    """Store the result so far. Inspect's limits may end the solver at any point, and the sample is then scored."""
    state.store.set(_RESULT, runner.result)
    state.store.set(_FAILURE, runner.failure)


def _reply(output: ModelOutput) -> Reply:
    """Return a model's output as a reply."""
    parts = [] if isinstance(output.message.content, str) else output.message.content
    thoughts = [part.reasoning for part in parts if isinstance(part, ContentReasoning)]
    return Reply(
        output.message.text,
        finish_reason=_FINISH_REASONS.get(output.stop_reason),
        reasoning="\n".join(thoughts) if thoughts else None,
    )


@scorer(metrics={name: [mean(), stderr()] for name in _SCORES})
def episode_score() -> Scorer:
    """Return the scorer, which reports what the environment has graded."""

    async def score(state: TaskState, target: Target) -> Score:
        result = state.store.get(_RESULT)
        if result is None:
            why = state.store.get(_FAILURE) or "the episode did not start"
            return Score.unscored(reason="scoring_failed", explanation=why)
        # Every score needs every key. Inspect leaves a NaN out of its metrics.
        values = {**dict.fromkeys(_SCORES, math.nan), **episode_metrics(result), "reward": result["reward"]}
        return Score(value=values, metadata={"task_id": result["task_id"]})

    return score
