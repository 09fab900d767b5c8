"""The token-level rollout, on which every trainer's adapter is built. It knows no trainer, and imports no torch."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from netarena_gym.core.messages import Reply
from netarena_gym.evaluation.pool import Job
from netarena_gym.training.runner import EnvPool, EpisodeRunner
from netarena_gym.training.transcript import ChatEncoder, Transcript


class Sample(NamedTuple):
    """One reply as a sampler gives it."""

    ids: Sequence[int]
    """The sampled tokens, with the stop token if there was one."""
    logprobs: Sequence[float] | None = None
    cut_short: bool = False
    """Whether the reply ended at a limit on its length, and not with a stop token."""


@dataclass(frozen=True)
class TokenLimits:
    """How long an episode may grow. One that would pass a limit ends with the score that it has.

    Attributes:
        total: the most tokens in the prompt and the completion together.
        reply: the room that must be left for a further reply.
        completion: the most tokens in the completion alone, if the trainer limits that too.
    """

    total: int
    reply: int
    completion: int | None = None

    def has_room(self, prompt: int, completion: int) -> bool:
        """Return whether one more reply fits after a prompt and a completion of these lengths."""
        return completion + self.reply <= min(self.total - prompt, self.completion or self.total)


class Rollout:
    """One episode in plain turns, as the tokens that a trainer learns from.

    Args:
        pool: where the environment comes from.
        job: the task to play.
        encoder: the model's chat template and tokenizer.
        limits: how long the episode may grow.
        opening: messages to put before the brief, such as a system prompt.

    Attributes:
        transcript: the tokens. Once the rollout is closed, its completion is never empty, and if the episode is
            unscored its mask is 0 throughout.
        turns: how many replies the model has made.
        overflow: why the brief does not fit within the limits, if it does not. The episode is then unscored.
    """

    def __init__(
        self,
        pool: EnvPool,
        job: Job,
        encoder: ChatEncoder,
        limits: TokenLimits,
        opening: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        self.runner = EpisodeRunner(pool, job)
        self.transcript = Transcript()
        self.turns = 0
        self.overflow = ""
        self.over = False
        self._encoder, self._limits, self._opening = encoder, limits, opening

    @property
    def result(self) -> dict[str, Any] | None:
        """The episode's result so far, or `None` if it is unscored."""
        return self.runner.result

    def start(self) -> None:
        """Start the episode, and encode its first prompt."""
        prompt = self._encoder.prompt(self._opening, self.runner.start())
        if not self._limits.has_room(len(prompt), 0):
            self.overflow = (
                f"a brief of {len(prompt)} tokens and a reply of {self._limits.reply} "
                f"do not fit in {self._limits.total}"
            )
            prompt = self._encoder.prompt((), self.runner.leave_unscored(self.overflow))
        self.transcript = Transcript(prompt)
        self.over = self.runner.over

    def advance(self, sample: Sample) -> None:
        """Keep a reply's tokens, run it, and append the observation unless the episode ends."""
        tokens = self.transcript
        prompt = tokens.ids
        tokens.extend(sample.ids, sampled=True, logprobs=sample.logprobs)
        self.turns += 1
        shown = self._respond(prompt, sample)
        if shown and sample.ids and shown[0] == sample.ids[-1]:  # The model has ended its turn itself.
            shown = shown[1:]
        length = len(tokens.completion_ids) + len(shown)
        self.over = not shown or not self._limits.has_room(len(tokens.prompt_ids), length)
        if not self.over:
            tokens.extend(shown, sampled=False)

    def close(self) -> None:
        """Give the environment back, and finish the transcript."""
        self.runner.close()
        tokens = self.transcript
        if not tokens.completion_ids:  # Trainers cannot take an empty completion.
            tokens.extend([self._encoder.tokenizer.eos_token_id], sampled=False)
        if self.result is None:
            tokens.mask = [0] * len(tokens.mask)

    def _respond(self, prompt: Sequence[int], sample: Sample) -> list[int]:
        """Run a reply, and return the tokens that lead to the next one. There are none if the episode has ended."""
        # The decoded text has every mark of a thought, so there is no reasoning beside it.
        reply = Reply(self._encoder.reply(prompt, sample.ids), cut_short=sample.cut_short, reasoning="")
        observation = self.runner.answer(reply)
        return [] if self.runner.over else self._encoder.observation(observation)


class BatchSampler(Protocol):
    """A model that replies to a batch of episodes at once."""

    def sample(self, playing: Sequence[Transcript]) -> Sequence[Sample]:
        """Return the next reply of each transcript. There may be none, if only other processes still play."""

    def is_needed(self, playing: bool) -> bool:
        """Return whether `sample()` must be called once more, given whether this process has an episode left."""


def play_group(pool: EnvPool, rollouts: Sequence[Rollout], sampler: BatchSampler) -> None:
    """Play rollouts to their ends in lockstep, with one batch for each turn and its steps at once, and close them."""

    def at_once(function: Callable[..., None], *arguments: Sequence[Any]) -> None:
        calls = [pool.threads.submit(function, *each) for each in zip(*arguments, strict=True)]
        wait(calls)
        for call in calls:
            call.result()

    try:
        at_once(Rollout.start, rollouts)
        while sampler.is_needed(bool(playing := [each for each in rollouts if not each.over])):
            at_once(Rollout.advance, playing, sampler.sample([each.transcript for each in playing]))
    finally:
        for rollout in rollouts:
            rollout.close()


async def play_async(pool: EnvPool, rollout: Rollout, sample: Callable[[Transcript], Awaitable[Sample]]) -> None:
    """Play one rollout to its end without blocking the event loop, and close it, also when the caller is cancelled."""
    try:
        await pool.call(rollout.start)
        while not rollout.over:
            await pool.call(rollout.advance, await sample(rollout.transcript))
    finally:
        await asyncio.shield(pool.call(rollout.close))
