# ruff: noqa: RUF001
"""Thoughts and tool calls, as the model families write them. TRL's copies of their chat templates are the reference."""

import functools
import importlib.util
import json
import random
import re
from pathlib import Path

import pytest

from netarena_gym.core.actions import finished_part, read_action
from netarena_gym.core.call_text import find_calls
from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.core.messages import TOOL, Exchange, build_chat
from netarena_gym.core.thoughts import split_thoughts, thought_opened_by
from netarena_gym.wrappers.tools import command_in
from tests.core.test_reading_time import PARSERS

THOUGHT = "I could reset the link:\nr0: ip link set r0-eth1 down\n```\nr0: ip link set r0-eth2 down\n```\nNo."
LOOK = "r0: ip route"
# Each has a thought at THO, and the answer at ANS.
THOUGHT_FORMS = [
    "<think>THO</think>\nANS",
    "THO\n</think>\n\nANS",
    "Well. <Thinking>THO</Thinking>ANS",
    "<think>THO</think><answer>ANS</answer>",
    "<think>THO</think>\n<response>\nANS\n</response>",
    "<think>THO</think>ANS\n<think>THO",
    "<seed:think>THO</seed:think>ANS",
    "<longcat_think>THO</longcat_think>ANS",
    "[THINK]THO[/THINK]\nANS",
    "◁think▷THO◁/think▷ANS",
    "<thought>THO</thought>ANS",
    "THO</thought>ANS",
    "<reasoning>THO</reasoning>ANS",
    "ANS\n<reasoning>THO</reasoning>",
    "<scratchpad>THO</scratchpad>\n<reflection>THO</reflection>\nANS",
    "<|START_THINKING|>THO<|END_THINKING|><|START_RESPONSE|>ANS<|END_RESPONSE|>",
    "<|begin_of_thought|>THO<|end_of_thought|><|begin_of_solution|>ANS<|end_of_solution|>",
    "<|channel>thought\nTHO<channel|>ANS<turn|>",
    "<unused94>thought\nTHO<unused95>ANS",
    "<|inner_prefix|>THO<|inner_suffix|>ANS",
    "<|think|>THO<|end|><|begin|>assistant<|content|>ANS<|end|>",
    "Here is my thought process:\nTHO\nHere is my response:\nANS",
    "Here are my reasoning steps:\nTHO\n[BEGIN FINAL RESPONSE]\nANS\n[END FINAL RESPONSE]",
    "<|channel|>analysis<|message|>THO<|end|><|start|>assistant<|channel|>final<|message|>ANS<|return|>",
    "THO<|end|><|start|>assistant<|channel|>final<|message|>ANS",
    "<|channel|>analysis<|message|>THO<|end|><|start|>assistant<|channel|>commentary<|message|>THO<|end|>"
    "<|start|>assistant<|channel|>final<|message|>ANS",
    "analysisTHOassistantfinalANS",
    " to=self<|message|>THO<|eom|><|start|>assistant to=user<|message|>ANS<|eot|>",
    "<|content_thinking|>THO<|end_message|><|message_model|><|content_text|>ANS<|end_message|>",
    "<|open|>think<|sep|>THO<|close|>think<|sep|><|open|>response<|sep|>ANS<|close|>response<|sep|>"
    "<|close|>message<|sep|><|end_of_msg|>",
    "<think:opensource>THO</think:opensource>ANS",
    "[unused16]THO[unused17]ANS[unused10]",
    "<|im_start|>think\nTHO\n<|im_start|>answer\nANS",
    "<|im_start|>assistant/think\nTHO<|im_end|>\n<|im_start|>assistant\nANS",
    "THO\n...done thinking.\n\nANS",
    "THO\n\n## Final Response\n\nANS",
    "THO</think>ANS<｜end▁of▁sentence｜>",
    "[THINK]THO[/THINK]ANS</s>",
    '<details type="reasoning" done="true">\nTHO\n</details>\nANS',
    # No rule names these: any tag that is named for thinking counts.
    "<Thought>THO</Thought>\n<Output>ANS</Output>",
    "<|thought_begin|>THO<|thought_end|>ANS",
    "<|begin_of_think|>THO<|end_of_think|>ANS",
    "<｜begin▁of▁thinking｜>THO<｜end▁of▁thinking｜>ANS",
    "<|reasoning|>THO<|/reasoning|>ANS",
    "<start_working_out>THO<end_working_out>\n<SOLUTION>ANS</SOLUTION>",
    "<thinking_process>THO</thinking_process>ANS",
    '<think effort="a/b">THO</think>ANS',
    "<start_think>THO<end_think>ANS",
    "<think_fast>THO</think_fast>ANS",
    "[REASONING]THO[/REASONING]ANS",
    "<SCRATCHPAD>THO</SCRATCHPAD>\n<PLAN>THO</PLAN>\nANS",
    # A section inside a thought does not end it.
    "<think>\n<analysis>Hm.</analysis>\nTHO</think>ANS",
    "<reasoning>\n<reflection>Hm.</reflection>\nTHO</reasoning>ANS",
    "<seed:think>Hm.<seed:cot_budget_reflect>I have 9 left.</seed:cot_budget_reflect>THO</seed:think>ANS",
]
# Each has the arguments as JSON at ARGS, or the command as a JSON string at QUOTED, or as it is at RAW.
CALL_FORMS = {
    "Hermes": '<tool_call>\n{"name": "run", "arguments": ARGS}\n</tool_call>',
    "Hermes after words": 'Let me look.<tool_call>{"arguments": ARGS, "name": "run"}',
    "Qwen3-Coder": "<tool_call>\n<function=run>\n<parameter=command>\nRAW\n</parameter>\n</function>\n</tool_call>",
    "Seed": "<seed:tool_call>\n<function=run>\n<parameter=command>RAW</parameter>\n</function>\n</seed:tool_call>",
    "GLM": "<tool_call>run\n<arg_key>command</arg_key>\n<arg_value>RAW</arg_value>\n</tool_call>",
    "DeepSeek R1": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>run\n```json\nARGS\n```"
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "DeepSeek V3.1": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>run<｜tool▁sep｜>ARGS<｜tool▁call▁end｜>",
    "DeepSeek V3.2": '<｜DSML｜function_calls>\n<｜DSML｜invoke name="run">\n<｜DSML｜parameter name="command" '
    'string="true">RAW</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜function_calls>',
    "Kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.run:0<|tool_call_argument_begin|>ARGS"
    "<|tool_call_end|><|tool_calls_section_end|>",
    "Kimi K3": '<|open|>tools<|sep|><|open|>call tool="run" index="1"<|sep|><|open|>argument key="command" '
    'type="string"<|sep|>RAW<|close|>argument<|sep|><|close|>call<|sep|><|close|>tools<|sep|>',
    "Step 3": '<｜tool_calls_begin｜><｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name="run">'
    '<steptml:parameter name="command">RAW</steptml:parameter></steptml:invoke><｜tool_call_end｜>',
    "Hunyuan": "<tool_calls>\n<tool_call>run<tool_sep>\n<arg_key>command</arg_key>\n<arg_value>RAW</arg_value>\n",
    "Hunyuan with a suffix": "<tool_calls:opensource><tool_call:opensource>run<tool_sep:opensource><arg_key:opensource>"
    "command</arg_key:opensource><arg_value:opensource>RAW</arg_value:opensource></tool_call:opensource>",
    "Solar": "<|tool_calls|><|tool_call:begin|>a1<|tool_call:name|>run<|tool_call:args|>ARGS<|tool_call:end|>",
    "Grok": '<xai:function_call name="run">\n<parameter name="command">RAW</parameter>\n</xai:function_call>',
    "Qwen-Agent": "✿FUNCTION✿: run\n✿ARGS✿: ARGS",
    "Hermes as Python's dict": "<tool_call>\n{'name': 'run', 'arguments': {'command': QUOTED}}\n</tool_call>",
    "OpenAI's own text": '{"recipient_name": "functions.run", "parameters": ARGS}',
    "ReAct on one line": "Action: run\nAction Input: ARGS",
    "MiniMax": '<minimax:tool_call>\n<invoke name="run">\n<parameter name="command">RAW</parameter>\n</invoke>',
    "Llama": '{"name": "run", "parameters": ARGS}',
    "Llama with its tag": '<|python_tag|>{"type": "function", "name": "run", "parameters": ARGS}<|eom_id|>',
    "Llama's custom tools": "<function=run>ARGS</function>",
    "Llama 4": "<|python_start|>[run(command=QUOTED)]<|python_end|>",
    "pythonic": "[run(command=QUOTED)]",
    "pythonic, bare": "run(command=QUOTED)",
    "Mistral 7B": '[TOOL_CALLS] [{"name": "run", "arguments": ARGS, "id": "abcdefghi"}]',
    "Mistral Small": "[TOOL_CALLS]run[CALL_ID]abcdefghi[ARGS]ARGS",
    "Mistral, special tokens skipped": "runARGS",
    "Harmony": "<|channel|>commentary to=functions.run <|constrain|>json<|message|>ARGS<|call|>",
    "Harmony on the analysis channel": "<|channel|>analysis to=functions.run code<|message|>ARGS",
    "Harmony, special tokens skipped": "analysisI look.assistantcommentary to=functions.run jsonARGS",
    "the same, recipient first": "analysisI look.assistant to=functions.runcommentary jsonARGS",
    "Harmony's own shell": '<|channel|>commentary to=container.exec<|message|>{"cmd": ["bash", "-lc", QUOTED]}',
    "Gemma 3": "```tool_code\nprint(default_api.run(command=QUOTED))\n```",
    "Gemma 4": '<|tool_call>call:run{command:<|"|>RAW<|"|>}<tool_call|>',
    "FunctionGemma": "<start_function_call>call:run{command:<escape>RAW<escape>}<end_function_call>",
    "Phi": 'functools[{"name": "run", "arguments": ARGS}]',
    "Granite": '<|tool_call|>[{"name": "run", "arguments": ARGS}]',
    "Nemotron": '<TOOLCALL>[{"name": "run", "arguments": ARGS}]</TOOLCALL>',
    "Cohere": '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "run", "parameters": ARGS}]<|END_ACTION|>',
    "InternLM": '<|action_start|><|plugin|>\n{"name": "run", "parameters": ARGS}<|action_end|>',
    "Apertus": '<|tools_prefix|>[{"run": ARGS}]<|tools_suffix|>',
    "fenced JSON": 'I look.\n```json\n{\n  "name": "run",\n  "arguments": ARGS\n}\n```',
    "an API's message": '{"tool_calls": [{"function": {"name": "run", "arguments": ARGS}}]}',
    "ReAct": "Thought: I look.\nAction: run\nAction Input:\nARGS",
    "bare arguments": "ARGS",
}
COMMANDS = {
    "linux": 'r0: ip -j route | grep "dst" \\\n  -c',
    "k8s": """kubectl patch netpol a -p '{"spec": {"name": "run"}}'\nkubectl get pods""",
    "capacity": "for name in graph:\n    print(f'{name}\\n', \"é\")",
}


def read(action, env="linux"):
    return read_action(action, PARSERS[env][0]).commands


def call_of(form, command):
    text = re.sub(r"(?<![\[✿])ARGS", lambda _: json.dumps({"command": command}), form)
    return text.replace("QUOTED", json.dumps(command)).replace("RAW", command)


@pytest.mark.parametrize("form", THOUGHT_FORMS)
def test_only_the_answer_runs(form):
    for answer in (LOOK, f"```\n{LOOK}\n```", call_of(CALL_FORMS["Hermes"], LOOK)):
        reply = form.replace("THO", THOUGHT).replace("ANS", answer)
        assert read(reply) == read(LOOK) and THOUGHT in split_thoughts(reply).thoughts


@pytest.mark.parametrize(
    "form", [form for form in THOUGHT_FORMS if not form.startswith(("THO", "ANS", "Here", "Well"))]
)
def test_a_thought_that_never_ends_runs_nothing(form):
    with pytest.raises(UnreadableActionError):
        read(form.partition("THO")[0] + THOUGHT)


def test_a_fenced_block_of_thoughts_is_not_run():
    thought = "```thinking\nr0: ip link set r0-eth1 down\n"
    assert read(f"{thought}```\n{LOOK}") == read(f"```\n{LOOK}\n```\n{thought}") == read(LOOK)


@pytest.mark.parametrize("mark", ["<think>\n", "<|open|>think<|sep|>", "<|thought_start|>", "<thought>\n"])
def test_a_template_may_open_a_thought_but_its_end_opens_none(mark):
    assert thought_opened_by(f"assistant\n{mark}") == mark
    assert not thought_opened_by(f"{mark}</think>") and not thought_opened_by(f"{mark}<|thought_end|>\n")


def test_a_call_inside_a_thought_is_not_made():
    for form in CALL_FORMS.values():
        if "analysis" not in form and "commentary" not in form:
            reply = f"<think>{call_of(form, 'r0: ip link set r0-eth1 down')}</think>{LOOK}"
            assert read(reply) == read(LOOK) and command_in(reply) is None


@pytest.mark.parametrize(
    ("env", "command"),
    [
        ("linux", "r0: echo '<think>' '[THINK]' '<tool_call>' final"),
        ("linux", """r0: echo '{"name": "run", "arguments": {"command": "h1: true"}}'"""),
        ("k8s", 'kubectl apply -f - <<EOF\n{"name": "a", "args": ["b"], "command": "c"}\nEOF'),
        ("linux", "r0: cat <thought.txt >reasoning"),
        ("capacity", "REASONING = 0\nx = [1][REASONING]\nthinking = 1\ny = [thinking]"),
        ("capacity", "analysis = 1\nanalysisResult = 2"),
        ("capacity", 'def run(command):\n    print(command)\nrun(command="x")\nfinish()'),
    ],
)
def test_a_command_that_only_looks_like_them_runs_as_it_is(env, command):
    assert read(command, env) == PARSERS[env][0](command)


def test_a_syntax_error_near_json_is_still_named():
    with pytest.raises(UnreadableActionError, match="SyntaxError"):
        read('nodes = [\n{"name": "a"},\n', "capacity")


@pytest.mark.parametrize("name", CALL_FORMS)
def test_a_call_runs_its_command_in_every_environment(name):
    for env, command in COMMANDS.items():
        reply = call_of(CALL_FORMS[name], command)
        assert command_in(reply) == command and read(reply, env) == read(command, env)


@pytest.mark.parametrize("name", CALL_FORMS)
def test_a_call_that_is_cut_short_runs_all_of_its_command_or_nothing(name):
    reply = call_of(CALL_FORMS[name], command := "r0: ip route flush table 7")
    assert {command_in(reply[:end]) for end in range(len(reply) + 1)} == {None, command}
    with pytest.raises(UnreadableActionError):
        read(reply.partition(" table")[0])


@pytest.mark.parametrize(
    "reply",
    [
        '{"host": "r0", "command": "ip route"}',
        '{"node": "r0", "cmd": "ip route"}',
        '{"name": "bash", "arguments": "{\\"cmd\\": \\"r0: ip route\\"}"}',
        '<tool_call>{"name": "run", "arguments": {"node": "r0", "command": "r0: ip route"}}</tool_call>',
        "call:run{command:r0: ip route}",
        "[run('r0: ip route', timeout=5)]",
    ],
)
def test_other_names_for_the_tool_and_its_arguments(reply):
    assert command_in(reply) == LOOK and read(reply) == read(LOOK)


@pytest.mark.parametrize(
    ("second", "complaint"),
    [
        ('{"name": "walk", "arguments": {"command": "x"}}', "no tool 'walk'"),
        ('{"name": "run", "arguments": {"command": 3}}', 'as text, in its argument "command"'),
        ('{"name": "run", "arguments": {"command": "a\\u0000"}}', "NUL"),
        ("{'name': 'run'", "malformed"),
    ],
)
def test_one_bad_call_is_named_and_none_runs(second, complaint):
    with pytest.raises(UnreadableActionError, match=complaint):
        read(f"{call_of(CALL_FORMS['Hermes'], LOOK)}\n<tool_call>{second}</tool_call>")


@pytest.mark.parametrize(
    ("answer", "finished"),
    [
        ("r0: ip route\nr0: ip route flush", "r0: ip route"),
        ("```\nr0: ip route\n```", "```\nr0: ip route\n```"),
        ("```\nr0: ip route\n```\nThis shows", "```\nr0: ip route\n```"),
        ("```\nr0: ip route\n```\nBetter:\n```\nr0: ip addr\nr0: ip", ""),
        ("kubectl apply -f - <<EOF\nkind: NetworkPolicy\nspec:", ""),
    ],
)
def test_what_the_model_was_still_writing_is_left_out(answer, finished):
    assert finished_part(answer) == finished


def test_any_mix_of_marks_is_commands_or_a_complaint():
    rng, forms = random.Random(0), [*THOUGHT_FORMS, *(call_of(form, LOOK) for form in CALL_FORMS.values())]
    outcomes = set()
    for _ in range(3000):
        reply = "".join(
            form[rng.randrange(len(form)) * rng.randrange(2) :][: rng.randrange(200)] for form in rng.sample(forms, 3)
        )
        try:
            outcomes.add(bool(read(reply)))
        except UnreadableActionError:
            outcomes.add("complaint")
        assert isinstance(command_in(reply), str | None)
    assert outcomes == {True, "complaint"}


def reply_by(template, **message):
    """What a model with this template writes for an assistant message, after any thought that the template opens."""
    from transformers.utils.chat_template_utils import render_jinja_template

    def render(messages, **more):
        return render_jinja_template([messages], [TOOL], chat_template=template, bos_token="", eos_token="", **more)[0][
            0
        ]

    question = build_chat("QUESTION")
    prompt = render(question, add_generation_prompt=True).rpartition("QUESTION")[2]
    thoughts = dict.fromkeys(["reasoning_content", "thinking", "reasoning"], THOUGHT)
    whole = render([*question, {"role": "assistant", **thoughts, **message}]).rpartition("QUESTION")[2]
    shared = next((place for place, pair in enumerate(zip(prompt, whole, strict=False)) if len(set(pair)) > 1), None)
    return (
        thought_opened_by(prompt) + whole[len(prompt) :] if shared is None else whole[whole.rfind(">", 0, shared) + 1 :]
    )


def find_trl():
    """Importing it would take seconds."""
    return importlib.util.find_spec("trl") or pytest.skip("TRL is not installed, since it needs PyTorch")


@functools.cache
def templates():
    folder = Path(find_trl().origin).with_name("chat_templates")
    return {path.stem: path.read_text() for path in sorted(folder.glob("*.jinja")) if "training" not in path.stem}


FAMILIES = [
    *("deepseekv3", "deepseekv3_v5", "deepseekv4_1_flash", "gemma4", "glm4moe", "glm5", "gptoss", "inkling", "laguna"),
    *("lfm2_2_5", "llama3_1", "mistral_large_4", "muse_spark", "nemotron_3_nano", "olmo3_instruct", "qwen2_5"),
    *("qwen3_6", "qwen3_coder"),
]


@pytest.mark.parametrize("family", FAMILIES)
def test_what_a_real_chat_template_writes_is_read(family):
    commands = [COMMANDS["linux"]] if family in ("gptoss", "llama3_1") else [COMMANDS["linux"], "h1: ip addr"]
    chat = build_chat("", [Exchange(command, "") for command in commands], tool_calls=True)
    calls = [{**message["tool_calls"][0], "id": "abcdefghi"} for message in chat[1::2]]
    if family.startswith("deepseekv3"):
        calls = [
            {**call, "function": {"name": "run", "arguments": json.dumps(call["function"]["arguments"])}}
            for call in calls
        ]
    reply = reply_by(templates()[family], content="", tool_calls=calls)
    assert command_in(reply) == "\n".join(commands) and read(reply) == read("\n".join(commands))
    assert len(find_calls(split_thoughts(reply).answer).calls) == len(commands)
    plain = reply_by(templates()[family], content=f"{LOOK}\n")
    assert read(plain) == read(LOOK)
