"""The samplers of a model that a Hugging Face trainer holds: TRL's own, and a greedy one for evaluation."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

from netarena_gym.agents.kv_cache import KVCache, prefix_caching, supports_prefix_caching
from netarena_gym.training.ranks import from_main, gather, is_sharded
from netarena_gym.training.rollout import Sample
from netarena_gym.training.transcript import Transcript


def uses_vllm(trainer: Any) -> bool:
    """Return whether a trainer is a `GRPOTrainer` that samples with vLLM."""
    return hasattr(trainer, "_generate_single_turn") and bool(trainer.use_vllm)


def template_of(trainer: Any) -> dict[str, Any]:
    """Return the further arguments of `apply_chat_template` that a trainer uses."""
    return {"chat_template": getattr(trainer, "chat_template", None), **getattr(trainer, "chat_template_kwargs", {})}


def _tokenizer_of(trainer: Any) -> Any:
    """Return a trainer's tokenizer, which a model that can read images has inside its processor."""
    return getattr(trainer.processing_class, "tokenizer", trainer.processing_class)


def context_length(trainer: Any, wanted: int | None = None) -> int:
    """Return the most tokens in an episode: `wanted` or else the model's context, within vLLM's own limit.

    Every process must call this, since only the main one can ask a vLLM server.
    """
    config, tokenizer = trainer.model.config.get_text_config(), _tokenizer_of(trainer)
    length = int(wanted or getattr(config, "max_position_embeddings", tokenizer.model_max_length))
    return min(length, vllm_length_limit(trainer)) if uses_vllm(trainer) else length


def vllm_length_limit(trainer: Any) -> int:
    """Return the `max_model_len` of a trainer's vLLM. Every process must call this."""
    vllm = trainer.vllm_generation
    if trainer.vllm_mode == "colocate":
        return int(vllm.llm.llm_engine.model_config.max_model_len)
    is_main = trainer.accelerator.is_main_process
    return int(from_main(vllm.vllm_client.get_server_info()["model_config"]["max_model_len"] if is_main else 0))


def refuse_sharded_sampling(trainer: Any, otherwise: str = "") -> None:
    """Raise `ValueError` if the model is sharded and would have to generate by itself."""
    if is_sharded(trainer) and not uses_vllm(trainer):
        raise ValueError(
            "a sharded model (FSDP, DeepSpeed ZeRO-3 or tensor parallelism) cannot play episodes by itself: they "
            "differ in length, so its processes would wait for each other for ever. Use GRPOConfig(use_vllm=True), "
            f"or train without sharding (DDP or ZeRO-2){otherwise}"
        )


class _EpisodeCaches:
    """A KV cache for each episode that is still playing, so that a turn reads only its new tokens."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._caches: dict[Transcript, KVCache] = {}

    def used_for(self, playing: Sequence[Transcript]) -> AbstractContextManager[object]:
        """Return a context in which `model.generate` uses the caches of `playing`. All others are freed."""
        if not supports_prefix_caching(self._model):
            return nullcontext()
        self._caches = {each: self._caches.get(each) or KVCache() for each in playing}
        return prefix_caching(self._model, list(self._caches.values()))


class TrainerSampler:
    """The sampler of a `GRPOTrainer`, so that its temperature and its back end apply.

    Attributes:
        has_logprobs: whether its samples have log-probabilities, as vLLM's do.
    """

    def __init__(self, trainer: Any) -> None:
        refuse_sharded_sampling(trainer)
        self.has_logprobs = uses_vllm(trainer)
        self._trainer = trainer
        self._caches = _EpisodeCaches(trainer.model)

    def is_needed(self, playing: bool) -> bool:
        """Return whether to sample again. vLLM's `generate` is a collective call, so all processes go on together."""
        return any(gather([playing])) if uses_vllm(self._trainer) else playing

    def sample(self, playing: Sequence[Transcript]) -> list[Sample]:
        """Return the next reply of each transcript."""
        trainer = self._trainer
        is_plain = not (trainer.use_vllm or trainer.use_transformers_continuous_batching)
        is_cacheable = is_plain and not trainer.generation_config.cache_implementation
        with self._caches.used_for(playing) if is_cacheable else nullcontext():
            ids, logprobs, _ = trainer._generate_single_turn([each.ids for each in playing], None, {}, 1)
        return [
            _sample(list(row), logprobs[place] if logprobs else None, trainer.eos_token_ids)
            for place, row in enumerate(ids)
        ]


class GreedyVLLMSampler(TrainerSampler):
    """A `GRPOTrainer`'s vLLM, asked for the likeliest replies of up to `reply_tokens`."""

    def __init__(self, trainer: Any, reply_tokens: int) -> None:
        super().__init__(trainer)
        self._reply_tokens = reply_tokens

    def sample(self, playing: Sequence[Transcript]) -> list[Sample]:
        """Return the next reply of each transcript."""
        vllm = self._trainer.vllm_generation
        rest = {name: value for name, value in vllm.generation_kwargs.items() if name != "temperature"}
        with mock.patch.multiple(
            vllm,
            generation_kwargs=rest,
            temperature=0.0,
            max_completion_length=self._reply_tokens,
            return_sampling_mask=False,
        ):
            return super().sample(playing)


class GreedySampler:
    """A trainer's model, asked for the likeliest replies of up to `reply_tokens`. It uses no random numbers."""

    def __init__(self, trainer: Any, reply_tokens: int) -> None:
        self._model, self._reply_tokens = trainer.model, reply_tokens
        self._autocast = trainer.accelerator.autocast
        self._caches = _EpisodeCaches(self._model)
        declared = getattr(trainer, "eos_token_ids", None) or self._model.generation_config.eos_token_id
        stops = [*(declared if isinstance(declared, list) else [declared]), _tokenizer_of(trainer).eos_token_id]
        self._stops = [token for token in stops if token is not None]

    def is_needed(self, playing: bool) -> bool:
        """Return whether to sample again. Each process has the whole model, and goes at its own pace."""
        return playing

    def sample(self, playing: Sequence[Transcript]) -> list[Sample]:
        """Return the next reply of each transcript."""
        import torch

        prompts, pad = [each.ids for each in playing], self._stops[0]
        width = max(map(len, prompts))
        rows = [[pad] * (width - len(prompt)) + prompt for prompt in prompts]
        masks = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        with self._caches.used_for(playing), self._autocast():
            output = self._model.generate(
                input_ids=torch.tensor(rows, device=self._model.device),
                attention_mask=torch.tensor(masks, device=self._model.device),
                max_new_tokens=self._reply_tokens,
                do_sample=False,
                num_beams=1,
                repetition_penalty=1.0,  # A penalty would count the padding as repeated tokens.
                eos_token_id=self._stops,
                pad_token_id=pad,
                use_cache=True,
            )
        return [_sample(row, None, self._stops) for row in output[:, width:].tolist()]


def _sample(ids: list[int], logprobs: Sequence[float] | None, stops: Collection[int]) -> Sample:
    """Return generated tokens as a sample, up to and with the first stop token."""
    end = next((place + 1 for place, token in enumerate(ids) if token in stops), None)
    return Sample(ids[:end], logprobs and logprobs[:end], cut_short=end is None)
