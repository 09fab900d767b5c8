"""A local model's replies, dictated token by token, through real chat templates and their response parsers."""

import dataclasses

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from netarena_gym.agents.replies import interpret
from netarena_gym.agents.templates import ChatFormat
from netarena_gym.core.messages import FINISH_TOOL, TOOL, build_chat
from netarena_gym.training.transcript import ChatEncoder
from tests.core.test_model_forms import CALL_FORMS, LOOK, THOUGHT, call_of, templates

TOOLS = [TOOL, FINISH_TOOL]
SPECIAL = "<|im_start|> <|im_end|> <think> </think> <|start|> <|end|> <|channel|> <|message|> [THINK] [/THINK]"


def tokenizer_with(family):
    """One token for each byte, and the marks as special tokens, which plain decoding would leave out."""
    core = Tokenizer(models.BPE({byte: n for n, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens([*SPECIAL.split(), "[TOOL_CALLS]", "[ARGS]"])
    ends = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>"}
    return PreTrainedTokenizerFast(tokenizer_object=core, chat_template=templates()[family], **ends)


def generate(family, text, tools=TOOLS):
    """Return what the model says by generating `text`, and the prompt of its next turn."""
    tokenizer = tokenizer_with(family)
    chat = ChatFormat(tokenizer, {})
    chat.check("Take care.", tools)
    reply = chat.reply(chat.prompt(build_chat("brief"), tools), tokenizer.encode(text), tools)
    step = interpret(reply, bool(tools)).answered_by("OUTPUT")
    step = step._replace(calls=tuple(dataclasses.replace(call, id="call00000") for call in step.calls))
    assert getattr(tokenizer, "response_template", None) is None
    return reply, tokenizer.decode(chat.prompt(build_chat("brief", [step]), tools))


@pytest.mark.parametrize(
    ("family", "before", "form", "is_parsed"),
    [
        ("qwen3", "<think>THO</think>\n\n", "Hermes", True),
        ("qwen3_6", "THO\n</think>\n\n", "Qwen3-Coder", True),
        ("glm5", "THO</think>", "GLM", True),
        ("gptoss", "<|channel|>analysis<|message|>THO<|end|><|start|>assistant", "Harmony", False),
        ("deepseekv3", "<think>THO</think>", "DeepSeek R1", True),
        ("mistral_large_4", "[THINK]THO[/THINK]", "Mistral Small", False),
    ],
)
def test_a_call_is_read_by_the_templates_parser_or_from_the_text(family, before, form, is_parsed):
    rejected = call_of(CALL_FORMS["Hermes"], "r0: ip link set r0-eth1 down")
    reply, prompt = generate(family, before.replace("THO", rejected) + call_of(CALL_FORMS[form], LOOK))
    assert (interpret(reply, True).reply.text, reply.reasoning, bool(reply.tool_calls)) == (LOOK, rejected, is_parsed)
    assert LOOK in prompt and "OUTPUT" in prompt and (rejected in prompt) == (family != "deepseekv3")


def test_a_malformed_call_gets_past_the_parser_to_be_named():
    reply, _ = generate("qwen3", '<tool_call>{"name": "run", "arguments": {"command": "r0</tool_call>')
    assert "r0</tool_call>" in interpret(reply, True).reply.tool_calls[0].arguments


@pytest.mark.parametrize("family", ["deepseek_r1_distill", "qwen3_thinking_2507", "olmo3_think"])
def test_a_thought_that_the_template_opened_runs_nothing_until_it_ends(family):
    assert [generate(family, text, [])[0].text for text in (THOUGHT, f"{THOUGHT}</think>{LOOK}")] == ["", LOOK]
    tokenizer = tokenizer_with(family)
    encoder = ChatEncoder(tokenizer)
    in_training = encoder.reply(encoder.prompt((), "brief"), tokenizer.encode(THOUGHT))
    assert in_training.startswith("<think>") and in_training.endswith(THOUGHT)


def test_a_template_with_no_system_role_is_named():
    with pytest.raises(ValueError, match="System role not supported"):
        generate("gemma", LOOK, [])
