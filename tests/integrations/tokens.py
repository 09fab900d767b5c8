"""A small tokenizer with a chat template, and what an episode's tokens must be."""

import itertools

import pytest
from tokenizers import ByteLevelBPETokenizer
from transformers import LlamaConfig, PreTrainedTokenizerFast

from tests.integrations.scripted import BRACES, ECHO_TURN, logprob
from tests.support.served import CHECKOUT

TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
# Qwen's, which verifiers' renderer looks up.
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
SPECIAL += [f"<{end}{tag}>" for tag in ("think", "tool_call", "tool_response") for end in ("", "/")]


def save_tokenizer(folder):
    """The folder also gets a model's configuration, but no weights."""
    trained = ByteLevelBPETokenizer()
    cards = [card.read_text() for card in sorted(CHECKOUT.glob("envs/*.md"))]
    trained.train_from_iterator(cards, 3000, show_progress=False, special_tokens=SPECIAL)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=trained._tokenizer, chat_template=TEMPLATE, eos_token="<|im_end|>", pad_token="<|endoftext|>"
    )
    tokenizer.save_pretrained(folder)
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=32768, architectures=["LlamaForCausalLM"])
    config.save_pretrained(folder)
    return tokenizer


def check_tokens(model, episode, prompt, response, mask, logprobs, system=None, turns=None):
    """The mask is 1 on just the tokens that were sampled, and the rest is the brief and the observations."""
    decode = model.tokenizer.decode
    opening = f"<|im_start|>system\n{system}<|im_end|>\n" if system else ""
    assert decode(prompt) == f"{opening}<|im_start|>user\n{episode.brief}<|im_end|>\n<|im_start|>assistant\n"
    pairs = list(zip(response, mask, strict=True))
    runs = [[token for token, _ in run] for _, run in itertools.groupby(pairs, key=lambda pair: pair[1])]
    assert mask[0] == mask[-1] == 1 and set(mask) <= {0, 1}
    assert runs[::2] == [model.ids(action) for action in episode.actions[:turns]]
    before, after = "\n<|im_start|>user\n", "<|im_end|>\n<|im_start|>assistant\n"
    shown = [decode(run) for run in runs[1::2]]
    assert all(text.startswith(before) and text.endswith(after) for text in shown)
    # Later observations may hold times and counters.
    assert shown[: ECHO_TURN + 1] == [before + step[0] + after for step in episode.steps[: ECHO_TURN + 1]]
    assert BRACES in shown[ECHO_TURN]
    assert logprobs == pytest.approx([logprob(token) * sampled for token, sampled in pairs])
