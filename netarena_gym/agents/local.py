"""The agent `hf:MODEL`: a transformers model in this process. Episodes that run at once are generated as one batch."""

import atexit
import dataclasses
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from netarena_gym.agents.batching import Batcher
from netarena_gym.agents.chat import ChatAgent, ContextOverflowError, report_dropped
from netarena_gym.agents.kv_cache import KVCache, batch_caches, prefill, supports_prefix_caching
from netarena_gym.agents.settings import SamplingSettings
from netarena_gym.agents.templates import ChatFormat
from netarena_gym.core.errors import SetupError
from netarena_gym.core.extras import require_extra
from netarena_gym.core.messages import Messages, Reply

_GENERATING = threading.Lock()
_EXITING = threading.Event()


@atexit.register
def _wait_for_torch() -> None:
    """Stop any generation when the process exits, and wait until it has stopped.

    After Ctrl-C, a worker thread that is still inside torch when the interpreter ends would abort the process.
    """
    _EXITING.set()
    _GENERATING.acquire()


class _Prompt(NamedTuple):
    """One row of a batch: its token IDs, its seed for sampling, and its episode's KV cache."""

    tokens: list[int]
    seed: int
    cache: KVCache


class TransformersAgent(ChatAgent):
    """A chat agent that runs a transformers model in this process. It leaves torch's random state alone.

    Args:
        model: a causal language model that is already loaded.
        tokenizer: its tokenizer, which must have a chat template.
        name: what runs and reports call it. By default, `hf:` and the model's name.
        settings: those of every chat agent, and `temperature`, `max_tokens`, `reasoning_effort` and `extra_body`.
    """

    settings_type = SamplingSettings
    settings: SamplingSettings
    workers = 8

    def __init__(self, model: Any, tokenizer: Any, name: str = "", **settings: Any) -> None:
        super().__init__(name or f"hf:{model.name_or_path}", **settings)
        if not tokenizer.chat_template:
            raise ValueError(f"{self.name} has no chat template; choose an instruction-tuned model")
        self._model, self._tokenizer = model, tokenizer
        variables, self._dropped = self._template_variables()
        self._format = ChatFormat(tokenizer, variables)
        try:
            self._format.check(self.settings.system_prompt, self.tools)
        except ValueError as error:
            raise ValueError(f"cannot use {self.name}: {error}") from None
        report_dropped(self.name, self._dropped)
        self._context = self.settings.context_tokens or getattr(
            model.config.get_text_config(), "max_position_embeddings", tokenizer.model_max_length
        )
        declared = model.generation_config.eos_token_id
        stops = [*(declared if isinstance(declared, list) else [declared]), tokenizer.eos_token_id]
        self._stops = [token for token in dict.fromkeys(stops) if token is not None]
        self._tokenizing = threading.Lock()  # A fast tokenizer changes its own settings as it is called.
        self._caches_prefixes = supports_prefix_caching(model)
        self._batcher = Batcher(self._generate)

    @classmethod
    def load(cls, name: str, **settings: Any) -> "TransformersAgent":
        """Load a model and its tokenizer, onto the GPU if there is one.

        Args:
            name: the model's name on the Hugging Face Hub, or its folder.
            settings: as for the class.

        Returns:
            An agent named `hf:NAME`.
        """
        require_extra("hf", "torch", "transformers", "accelerate")
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        # On a CPU, half precision is slow, and so coarse that a reply would depend on the rest of its batch.
        placement = {"device_map": "auto", "dtype": "auto"} if torch.cuda.is_available() else {"dtype": torch.float32}
        try:
            tokenizer = AutoTokenizer.from_pretrained(name)
            model = AutoModelForCausalLM.from_pretrained(name, **placement)
        except (OSError, ValueError) as error:
            raise SetupError(f"cannot load the model {name!r}: {' '.join(str(error).split())}") from None
        return cls(model, tokenizer, f"hf:{name}", **settings)

    def conversation(self) -> Callable[[Messages, int], Reply]:
        """Begin an episode.

        Returns:
            `complete()` with a KV cache of its own, so that each turn reads only its new tokens.
        """
        return functools.partial(self.complete, memory=KVCache())

    def complete(self, messages: Messages, seed: int, memory: KVCache | None = None) -> Reply:
        """Generate the next reply, in one batch with those that other threads ask for meanwhile.

        Args:
            messages: the chat so far.
            seed: a seed for sampling. The reply does not depend on the rest of its batch.
            memory: the episode's KV cache, which `conversation()` supplies.

        Returns:
            The reply, with its token counts.
        """
        with self._tokenizing:
            tokens = self._format.prompt(messages, self.tools)
        if len(tokens) + self.settings.max_tokens > self._context:
            raise ContextOverflowError(f"{len(tokens)} + {self.settings.max_tokens} tokens, of {self._context}")
        return self._batcher(_Prompt(tokens, seed, memory or KVCache()))

    def _template_variables(self) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Return the settings that go to the chat template, as on a server; and the names of those with no use here."""
        body = dict(self.settings.extra_body)
        variables = body.pop("chat_template_kwargs", {})
        if not isinstance(variables, dict):
            raise ValueError("chat_template_kwargs in extra_body must be a JSON object")
        effort = {"reasoning_effort": self.settings.reasoning_effort} if self.settings.reasoning_effort else {}
        if "reasoning_effort" in str(self._tokenizer.chat_template):
            return {**effort, **variables}, tuple(sorted(body))
        return variables, tuple(sorted({*body, *effort}))

    def _generate(self, prompts: Sequence[_Prompt]) -> list[Reply]:
        """Generate a reply to each prompt, halving the batch whenever the GPU runs out of memory."""
        import torch

        try:
            with _GENERATING:
                return self._generate_together(prompts)
        except torch.OutOfMemoryError:
            if len(prompts) == 1:
                raise SetupError(f"{self.name} ran out of GPU memory; lower context_tokens") from None
        half = len(prompts) // 2
        return self._generate(prompts[:half]) + self._generate(prompts[half:])

    def _generate_together(self, prompts: Sequence[_Prompt]) -> list[Reply]:
        """Generate a reply to each prompt with one call of `model.generate`."""
        import torch

        width, pad = max(len(prompt.tokens) for prompt in prompts), self._stops[0] if self._stops else 0
        rows = [[pad] * (width - len(prompt.tokens)) + prompt.tokens for prompt in prompts]
        masks = [[0] * (width - len(prompt.tokens)) + [1] * len(prompt.tokens) for prompt in prompts]
        generators = [torch.Generator(self._model.device).manual_seed(prompt.seed) for prompt in prompts]

        def sample(_: Any, scores: Any) -> Any:
            """Add noise to the logits, so that greedy decoding samples from them."""
            # The Gumbel-max trick: the largest score after this noise is a sample from the softmax.
            # Each row has its own generator, so its reply does not depend on its batch.
            noise = torch.stack([torch.empty_like(scores[0]).exponential_(generator=each) for each in generators])
            return scores / self.settings.temperature - noise.log()

        caches = [prompt.cache for prompt in prompts]
        for prompt in prompts if self._caches_prefixes else ():
            if _EXITING.is_set():
                raise KeyboardInterrupt
            prefill(self._model, prompt.tokens, prompt.cache, caches)
        output = self._model.generate(
            input_ids=torch.tensor(rows, device=self._model.device),
            attention_mask=torch.tensor(masks, device=self._model.device),
            max_new_tokens=self.settings.max_tokens,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,  # A penalty would count the padding as repeated tokens.
            logits_processor=[sample] if self.settings.temperature else [],
            eos_token_id=self._stops or None,
            pad_token_id=pad,
            use_cache=True,
            stopping_criteria=[lambda *_, **__: _EXITING.is_set()],
            **({"cache": batch_caches(caches, width - 1)} if self._caches_prefixes else {}),
        )
        return [self._reply(prompt, row[width:].tolist()) for prompt, row in zip(prompts, output, strict=True)]

    def _reply(self, prompt: _Prompt, tokens: list[int]) -> Reply:
        """Decode one row's generated tokens, up to its first stop token."""
        end = next((place for place, token in enumerate(tokens) if token in self._stops), len(tokens))
        with self._tokenizing:
            reply = self._format.reply(prompt.tokens, tokens[:end], self.tools)
        cut_short = end == len(tokens)
        return dataclasses.replace(
            reply,
            prompt_tokens=len(prompt.tokens),
            completion_tokens=min(end + 1, len(tokens)),
            cut_short=cut_short,
            finish_reason="length" if cut_short else "tool_calls" if reply.tool_calls else "stop",
            dropped_parameters=self._dropped,
        )
