"""Stand-ins for the two objects through which TRL reaches vLLM. All of TRL's own code runs.

They say what a script dictates, with the log-probabilities of a model of their own, which gets TRL's weight updates.
"""

import contextlib
import json
import os
import re
from types import SimpleNamespace
from unittest import mock

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

REPAIR = "r0: sysctl -w net.ipv4.ip_forward=1"


def as_calls(*commands):
    calls = [json.dumps({"name": "run", "arguments": {"command": command}}) for command in commands]
    return "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in calls)


def countdown(prompt, row):
    """Row n of a first batch waits n turns, so that episodes and ranks end apart. The first two then repair."""
    said = re.findall(r"echo wait (\d+) of (\d+)", prompt)
    left, row = map(int, said[-1]) if said else (row + 1, row)
    if "<tools>" in prompt and (REPAIR in prompt or "echo failed" in prompt):
        return "Done."
    reply = f"r0: echo wait {left - 1} of {row}" if left > 1 else REPAIR if row < 2 else "r0: echo failed"
    return as_calls(reply) if "<tools>" in prompt else reply


class Engine:
    """What both stand-ins are made of. `requests` has the temperature and the prompts of each batch."""

    def __init__(self, folder, max_model_len, script, first_row=0):
        with mock.patch.dict(os.environ, ACCELERATE_USE_FSDP="false"):
            self.model = AutoModelForCausalLM.from_pretrained(folder).eval()
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.max_model_len, self.script, self.first_row = max_model_len, script, first_row
        self.requests = []

    def load_weights(self, named):
        for name, weights in named:
            self.model.get_parameter(name).data.copy_(weights)

    def complete(self, prompts, temperature, max_tokens):
        self.requests.append((temperature, prompts))
        for row, prompt in enumerate(prompts, self.first_row):
            if len(prompt) >= self.max_model_len:
                raise ValueError(f"a prompt of {len(prompt)} tokens is too long")
            text = self.script(self.tokenizer.decode(prompt), row) + self.tokenizer.eos_token
            ids = self.tokenizer(text)["input_ids"][: min(max_tokens, self.max_model_len - len(prompt))]
            with torch.no_grad():
                logits = self.model(torch.tensor([prompt + ids]), logits_to_keep=len(ids) + 1).logits[0, :-1]
            yield ids, logits.log_softmax(-1)[range(len(ids)), ids].tolist()


class Client:
    """In the place of TRL's `VLLMClient`."""

    def __init__(self, engine):
        self.engine = engine

    def init_communicator(self, device):
        pass

    def reset_prefix_cache(self):
        pass

    def get_server_info(self):
        return {"model_config": {"max_model_len": self.engine.max_model_len, "logprobs_mode": "processed_logprobs"}}

    def update_named_params(self, metadata, named):
        self.engine.load_weights(named)

    def generate(self, prompts, n, temperature, max_tokens, **_):
        if not prompts or max(map(len, prompts)) + max_tokens > self.engine.max_model_len:
            raise RuntimeError("Request failed: 400")  # The server does not shorten a request, as `LLM` does.
        replies = list(self.engine.complete([each for each in prompts for _ in range(n)], temperature, max_tokens))
        logprobs = [[[each] for each in row] for _, row in replies]
        return {"prompt_ids": prompts, "completion_ids": [ids for ids, _ in replies], "logprobs": logprobs}


class Colocated:
    """In the place of vLLM's `LLM`."""

    def __init__(self, engine):
        self.engine = engine
        worker = SimpleNamespace(model_runner=SimpleNamespace(model=engine))
        self.llm_engine = SimpleNamespace(model_config=engine, model_executor=SimpleNamespace(driver_worker=worker))

    def reset_prefix_cache(self):
        pass

    def sleep(self, level):
        pass

    def wake_up(self, tags):
        pass

    def generate(self, prompts, sampling_params, use_tqdm):
        rows = [prompt["prompt_token_ids"] for prompt in prompts]
        replies = list(self.engine.complete(rows, sampling_params.temperature, sampling_params.max_tokens))
        return [
            SimpleNamespace(prompt_token_ids=row, outputs=[_output(*reply)])
            for row, reply in zip(rows, replies, strict=True)
        ]


def _output(ids, logprobs):
    ranked = [{token: SimpleNamespace(logprob=p, rank=1)} for token, p in zip(ids, logprobs, strict=True)]
    return SimpleNamespace(token_ids=ids, logprobs=ranked)


@contextlib.contextmanager
def vllm_replaced(folder, max_model_len=8192, script=countdown, first_row=0):
    engine = Engine(folder, max_model_len, script, first_row)
    stand_ins = {
        "is_vllm_available": lambda min_version=None: min_version is None,
        "VLLMClient": lambda **_: Client(engine),
        "LLM": lambda **_: Colocated(engine),
        "SamplingParams": SimpleNamespace,
    }
    # In colocated mode TRL sets the variables of a distributed run.
    with mock.patch.multiple("trl.generation.vllm_generation", create=True, **stand_ins), mock.patch.dict(os.environ):
        yield engine
