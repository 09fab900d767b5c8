"""The environments as an agent loop of verl."""

import functools
import time
import uuid
from typing import Any

from netarena_gym.core.errors import EmulatorError
from netarena_gym.training.adapter import METRICS, closing_pool, episode_metrics, importing
from netarena_gym.training.dataset import read_row
from netarena_gym.training.rollout import Rollout, Sample, TokenLimits, play_async
from netarena_gym.training.transcript import ChatEncoder, Transcript

with importing("verl>=0.9,<0.10"):
    from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput

__all__ = ["NetArenaAgentLoop"]


class NetArenaAgentLoop(AgentLoopBase):
    """Plays one row of a dataset from `write_dataset()` in plain turns. verl makes one for each episode.

    Args:
        max_reply_tokens: the limit on each reply. By default, a reply may use all that is left of the response.
        settings: what verl gives every agent loop, and the other keys of the loop's entry in its YAML file.
    """

    def __init__(self, max_reply_tokens: int | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        config = self.rollout_config
        if max_reply_tokens is not None and not (
            type(max_reply_tokens) is int and 0 < max_reply_tokens <= config.response_length
        ):
            raise ValueError(
                f"max_reply_tokens must be from 1 to data.max_response_length, which is {config.response_length}, "
                f"not {max_reply_tokens!r}"
            )
        total = config.max_model_len or config.prompt_length + config.response_length
        self._limits = TokenLimits(total, max_reply_tokens or 1, config.response_length)
        self._max_reply_tokens = max_reply_tokens or config.response_length
        self._request_id = uuid.uuid4().hex  # verl sends one ID's requests to one server, which has their prefix.
        self._outputs: list[Any] = []
        self._sampling_seconds = 0.0

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> AgentLoopOutput:
        """Play the row's episode, and return its tokens, their mask and its reward.

        Raises:
            EmulatorError: the emulator has failed. verl leaves the episode out of its group.
            ValueError: the brief is longer than verl's limits allow.
        """
        started = time.perf_counter()
        job, server = read_row(row)
        encoder = _encoder(self.processor or self.tokenizer, tuple(self.apply_chat_template_kwargs.items()))
        async with closing_pool(server) as pool:
            rollout = Rollout(pool, job, encoder, self._limits, list(row["raw_prompt"]))
            await play_async(pool, rollout, functools.partial(self._sample, sampling_params))
        if rollout.overflow:
            raise ValueError(
                f"{rollout.overflow}: raise data.max_prompt_length, and rollout.max_model_len if it is set"
            )
        if rollout.result is None:
            raise EmulatorError(rollout.runner.failure)
        tokens, first, last = rollout.transcript, self._outputs[0], self._outputs[-1]
        return AgentLoopOutput(
            prompt_ids=tokens.prompt_ids,
            response_ids=tokens.completion_ids,
            response_mask=tokens.mask,
            response_logprobs=tokens.logprobs if sampling_params.get("logprobs") else None,
            reward_score=rollout.result["reward"],
            num_turns=2 * rollout.turns,
            metrics=AgentLoopMetrics(
                generate_sequences=self._sampling_seconds,
                tool_calls=time.perf_counter() - started - self._sampling_seconds,
            ),
            extra_fields={
                # verl judges how stale an episode is by the oldest and the newest weights that wrote it.
                "min_global_steps": first.extra_fields.get("min_global_steps"),
                "max_global_steps": last.extra_fields.get("max_global_steps"),
                # A batch's episodes must have the same keys. verl leaves a None out of its means.
                "reward_extra_info": dict.fromkeys(METRICS) | episode_metrics(rollout.result),
            },
        )

    async def _sample(self, sampling_params: dict[str, Any], tokens: Transcript) -> Sample:
        """Sample the next reply from verl's servers."""
        config = self.rollout_config
        if len(tokens.prompt_ids) > config.prompt_length:  # verl's own loops would cut its start off.
            raise ValueError(
                f"a brief of {len(tokens.prompt_ids)} tokens does not fit in {config.prompt_length}: "
                "raise data.max_prompt_length"
            )
        room = min(config.response_length - len(tokens.completion_ids), self._limits.total - len(tokens.ids))
        limit, asked = min(room, self._max_reply_tokens), time.perf_counter()
        output = await self.server_manager.generate(
            request_id=self._request_id, prompt_ids=tokens.ids, sampling_params={**sampling_params, "max_tokens": limit}
        )
        self._sampling_seconds += time.perf_counter() - asked
        self._outputs.append(output)
        # verl's vLLM server reports a reply that reached its limit as "completed".
        at_limit = len(output.token_ids) >= limit and output.token_ids[-1] != self.tokenizer.eos_token_id
        return Sample(output.token_ids, output.log_probs, at_limit or output.stop_reason in ("abort", "aborted"))


@functools.cache
def _encoder(processor: Any, template: tuple[tuple[str, Any], ...]) -> ChatEncoder:
    """Return the one encoder that a worker's episodes share, since its lock guards their common tokenizer."""
    return ChatEncoder(processor, dict(template))
