"""An episode as token IDs, for training.

The model's tokens are kept exactly as sampled, since decoding and encoding them again could give other tokens.
"""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from netarena_gym.agents.templates import decode_reply
from netarena_gym.core.messages import Exchange, build_chat

_REPLY, _TEXT = "@@reply@@", "@@text@@"


class ChatEncoder:
    """A model's chat template and tokenizer, which turn an episode's texts into tokens. Threads may share it.

    Args:
        processor: the model's tokenizer or, if it can read images, its processor.
        template: further arguments of `apply_chat_template`, such as `enable_thinking`.
    """

    def __init__(self, processor: Any, template: Mapping[str, Any] | None = None) -> None:
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self._processor, self._template = processor, dict(template or {})
        self._special = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._lock = threading.Lock()  # A fast tokenizer changes its own settings as it is called.

    def prompt(self, opening: Sequence[Mapping[str, Any]], brief: str) -> list[int]:
        """Return the tokens of the first prompt: the messages of `opening`, and then the brief.

        If the last of `opening` is a user's message, the brief is appended to it.
        """
        *earlier, last = opening if opening and opening[-1]["role"] == "user" else [*opening, *build_chat("")]

        def rendered(text: str) -> str:
            return self.render([*earlier, *build_chat(last["content"] + text)])

        if not self._has_special_text(brief):
            return self.encode(rendered(brief))
        before, _, after = rendered(_TEXT).partition(_TEXT)
        return self._around(before, brief, after)

    def observation(self, observation: str) -> list[int]:
        """Return the tokens that close a reply, show an observation and open the next reply."""
        # What the template writes between a reply and the next is read off a chat of placeholders.
        rendered = self.render(build_chat(".", [Exchange(_REPLY, _TEXT)]))
        before, _, after = rendered.partition(_REPLY)[2].partition(_TEXT)
        return self._around(before, observation, after)

    def reply(self, prompt: Sequence[int], ids: Sequence[int]) -> str:
        """Return the tokens that were sampled after `prompt` as text."""
        with self._lock:
            return decode_reply(self.tokenizer, prompt, ids)

    def render(self, messages: Sequence[Mapping[str, Any]], opens_reply: bool = True) -> str:
        """Return `messages` as the chat template writes them, up to the start of the next reply if `opens_reply`."""
        if self._processor is not self.tokenizer:  # A processor's template takes each content as a list of parts.
            messages = [{**each, "content": [{"type": "text", "text": each["content"]}]} for each in messages]
        settings = {"add_generation_prompt": opens_reply, "tokenize": False, **self._template}
        return str(self._processor.apply_chat_template(messages, **settings))

    def encode(self, text: str, **settings: Any) -> list[int]:
        """Return a text's token IDs, with no special tokens added."""
        with self._lock:
            return list(self.tokenizer(text, add_special_tokens=False, **settings)["input_ids"])

    def _around(self, before: str, text: str, after: str) -> list[int]:
        """Encode the environment's text between the template's. A special token's text in it stays plain text."""
        if self._has_special_text(text):
            return self.encode(before) + self.encode(text, split_special_tokens=True) + self.encode(after)
        return self.encode(before + text + after)

    def _has_special_text(self, text: str) -> bool:
        """Return whether a text spells one of the special tokens."""
        return any(token in text for token in self._special)


class Transcript:
    """One episode's prompt and completion as token IDs, with a mask of the tokens that the model sampled.

    Attributes:
        prompt_ids: the first prompt.
        completion_ids: all that follows it: replies, and the observations between them.
        mask: 1 for each token of the completion that the model sampled, and 0 for the others.
        logprobs: the sampler's log-probability of each token of the completion, or 0 where there is none.
    """

    def __init__(self, prompt_ids: Sequence[int] = ()) -> None:
        self.prompt_ids = list(prompt_ids)
        self.completion_ids: list[int] = []
        self.mask: list[int] = []
        self.logprobs: list[float] = []

    @property
    def ids(self) -> list[int]:
        """The prompt and the completion so far, which are the model's input for its next reply."""
        return self.prompt_ids + self.completion_ids

    def extend(self, ids: Sequence[int], *, sampled: bool, logprobs: Sequence[float] | None = None) -> None:
        """Append tokens to the completion."""
        self.completion_ids += ids
        self.mask += [int(sampled)] * len(ids)
        self.logprobs += logprobs or [0.0] * len(ids)
