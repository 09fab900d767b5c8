"""A real model, in this process and behind a real server, on a real environment."""

import os
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from netarena_gym import SetupError
from netarena_gym.agents import ContextOverflowError, TransformersAgent, make_agent
from netarena_gym.agents.batching import Batcher
from netarena_gym.agents.kv_cache import KVCache
from netarena_gym.agents.local import _Prompt
from netarena_gym.evaluation import evaluate, read_episodes
from tests.support.model_servers import SMALL_MODEL, closed_port

SHORT = {"episodes": 2, "options": {"level": 1, "max_steps": 1}}


@pytest.fixture(scope="module")
def local():
    import torch

    torch.set_num_threads(1)
    return make_agent(f"hf:{SMALL_MODEL}", max_tokens=6)


@pytest.fixture
def server(local, tmp_path):
    with closed_port() as port:
        url = f"http://127.0.0.1:{port}"
    command = [Path(sys.executable).with_name("transformers"), "serve", SMALL_MODEL, "--dtype", "float32"]
    log = tmp_path / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--device", "cpu", "--host", "127.0.0.1", "--port", str(port)],
            env={**os.environ, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"},  # `local` has downloaded it.
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + 240
        while not answers(f"{url}/health"):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"{url}/v1"
    finally:
        process.terminate()
        process.wait()


def answers(url):
    try:
        return urllib.request.urlopen(url, timeout=5).status == 200
    except OSError:
        return False


def test_the_model_says_the_same_through_hf_and_through_a_server(local, server, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    said = []
    for name, agent in {
        "hf": local,
        "served": make_agent(f"openai:{SMALL_MODEL}", base_url=server, max_tokens=6),
    }.items():
        assert evaluate("routing", agent, out=tmp_path / name, **SHORT)["episodes"] == 2
        said.append(
            [(turn.action, turn.prompt_tokens) for each in read_episodes(tmp_path / name) for turn in each.turns]
        )
    assert said[0] == said[1] and all(action and tokens > 100 for action, tokens in said[0])


@pytest.mark.parametrize("temperature", [0, 1.0])
def test_a_reply_does_not_depend_on_its_batch(local, temperature):
    import torch

    agent = TransformersAgent(local._model, local._tokenizer, max_tokens=6, temperature=temperature)
    texts = ["The capital of France is", "Once upon a time, in a land far away, there", "The capital of France is"]
    prompts = [_Prompt(local._tokenizer.encode(text), seed, KVCache()) for seed, text in enumerate(texts)]
    state = torch.get_rng_state()
    together = agent._generate(prompts)
    assert together == [agent._generate([prompt])[0] for prompt in prompts]
    assert (together[0] == together[2]) == (temperature == 0)
    assert torch.equal(state, torch.get_rng_state())


def test_a_turn_reads_only_its_new_tokens_and_says_the_same(local, monkeypatch):
    first = [{"role": "user", "content": "Remember these words: " + "apple, river, " * 20}]
    second = [*first, {"role": "assistant", "content": "I will."}, {"role": "user", "content": "Name one."}]
    shortened = [{"role": "user", "content": "Remember these words: stone."}]
    read, turn = [], local.conversation()
    with local._model.get_input_embeddings().register_forward_pre_hook(lambda _, given: read.append(given[0].numel())):
        replies = [turn(messages, 0) for messages in (first, second, shortened)]
    assert sum(read) < replies[1].prompt_tokens + 30 < sum(reply.prompt_tokens for reply in replies) - 100
    monkeypatch.setattr(local, "_caches_prefixes", False)
    assert replies == [local.complete(messages, 0) for messages in (first, second, shortened)]


def test_the_models_own_context_is_the_limit(local):
    with pytest.raises(ContextOverflowError, match="of 8192"):
        local.complete([{"role": "user", "content": "10.0.0.1 " * 1000}], 0)


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(SetupError, match=f"cannot load the model '{tmp_path}'"):
        make_agent(f"hf:{tmp_path}")


def test_callers_that_wait_are_served_as_one_batch():
    batches, started = [], threading.Event()

    def work(requests):
        batches.append(sorted(requests))
        started.set()
        while len(batches) == 1 and len(batcher._waiting) < 5:
            time.sleep(0.01)
        return [1 / request for request in requests]

    batcher = Batcher(work)
    with ThreadPoolExecutor(6) as threads:
        first = threads.submit(batcher, 1)
        started.wait()
        assert list(threads.map(batcher, range(2, 7))) == [1 / number for number in range(2, 7)]
    assert first.result() == 1 and batches == [[1], [2, 3, 4, 5, 6]]
    with pytest.raises(ZeroDivisionError):
        batcher(0)
    assert batcher(4) == 0.25
