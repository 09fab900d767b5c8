"""The verifiers taskset, through its eval runner and `vf-eval`."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest
from verifiers.v1.cli.eval.runner import run_eval
from verifiers.v1.configs.cli.eval import EvalConfig

from tests.integrations.scripted import BRACES, ENVS, OPTIONS, SYSTEM, cut_short, emulators, kill_an_emulator, mixed
from tests.integrations.tokens import check_tokens, save_tokenizer
from tests.support.model_servers import error
from tests.support.served import CHECKOUT

FULL = error(400, "This model's maximum context length is 10 tokens")


@pytest.fixture(autouse=True)
def model(model):
    model.episodes = mixed(3, "train")
    return model


def configure(model, taskset=None, env=None, client=None, **settings):
    taskset = {"id": "netarena-verifiers", "tasks": 1, "options": OPTIONS, **(taskset or {})}
    client = {"base_url": model.url, "api_key_var": "NO_KEY", **(client or {})}
    env = {"taskset": taskset, **(env or {})}
    return EvalConfig.model_validate(
        {"model": "m", "push": False, "rich": None, "client": client, "env": env, **settings}
    )


def evaluate(*arguments, **settings):
    return asyncio.run(run_eval(configure(*arguments, **settings)))


def check_score(played, episode, turns=None):
    (trace,) = played.traces
    assert played.ok, (played.errors, trace.errors)
    assert (trace.reward, trace.metrics) == (episode.reward(turns), episode.metrics(turns))
    assert {name: reward.value for name, reward in trace.rewards.items()}.items() < trace.metrics.items()
    assert trace.info["task_id"] == episode.task_id


def check_unscored(played, cause):
    (trace,) = played.traces
    assert not played.ok and cause in trace.last_error.message and not trace.rewards and not trace.metrics


def test_rewards_are_the_plain_environments_on_the_training_split(model):
    Path("system.txt").write_text(SYSTEM)
    episodes = evaluate(model, {"env": ENVS, "tasks": 3, "system_prompt": "system.txt"}, num_rollouts=2)
    assert len(episodes) == 6
    for played in episodes:
        episode, (trace,) = model.episodes[played.task.data.idx], played.traces
        check_score(played, episode)
        texts = [message.content for message in trace.messages]
        assert (texts[:2], texts[2::2], trace.num_branches) == ([SYSTEM, episode.brief], episode.actions, 1)
        assert texts[5] == episode.steps[1][0] and BRACES in texts[5]
        assert trace.agent.runtime.type == "subprocess"
    assert not any(request.get("tools") for request in model.requests)


def test_the_training_client_masks_all_but_the_sampled_tokens(model, tmp_path):
    model.tokenizer = save_tokenizer(tmp_path / "model")
    renderer = {"name": "qwen3", "thinking_retention": "all"}
    client = {"type": "train", "renderer": renderer, "renderer_model_name": str(tmp_path / "model")}
    for played, episode in zip(evaluate(model, {"env": ENVS, "tasks": 2}, client=client), model.episodes, strict=False):
        check_score(played, episode)
        (branch,) = played.traces[0].branches
        start = branch.sampled_mask.index(True)
        response = [column[start:] for column in (branch.token_ids, branch.sampled_mask, branch.logprobs)]
        check_tokens(model, episode, branch.token_ids[:start], *response)


def test_a_failed_emulator_is_an_error_without_a_reward(model):
    model.on_turn[1] = kill_an_emulator()
    failed, played = evaluate(model, num_rollouts=2, max_concurrent=1)
    check_unscored(failed, "worker has died")
    check_score(played, model.episodes[0])


def test_so_is_the_models_error_and_the_next_episode_takes_its_environment(model):
    running = set()
    model.on_turn[1] = lambda: running.update(emulators()) or error(403, "no entry")
    for played in evaluate(model, num_rollouts=2, max_concurrent=1):
        check_unscored(played, "no entry")
    assert len(running) == 1


@pytest.mark.parametrize("limit", [{"max_turns": 2}, {"max_output_tokens": 6}], ids=str)
def test_a_limit_ends_the_episode_with_the_score_that_it_has(model, limit):
    (played,) = evaluate(model, env={"agent": limit})
    check_score(played, model.episodes[0], turns=2)
    assert played.traces[0].is_truncated and played.traces[0].agent.runtime.type == "subprocess"


def test_so_does_a_full_context_unless_the_brief_fills_it(model):
    model.on_turn[2] = lambda: FULL
    check_score(*evaluate(model), model.episodes[0], turns=2)
    model.on_turn[0] = lambda: FULL
    check_unscored(*evaluate(model), "maximum context length")


def test_a_reply_that_is_cut_short_is_not_run(model):
    model.on_turn[0] = lambda: cut_short("r0: echo ran")
    (played,) = evaluate(model, env={"agent": {"max_turns": 2}})
    shown = played.traces[0].messages[2].content
    assert "limit on its length" in shown and "ran\n" not in shown


def test_cancelling_ends_the_emulator(model, cancel_at_turn):
    assert cancel_at_turn(run_eval(configure(model)), turn=1).cancelled()


def test_on_a_server(model, server):
    check_score(*evaluate(model, {"server": server}), model.episodes[0])


def test_the_example_plays_a_failed_episode_again(model):
    model.episodes, model.on_turn[1] = mixed(2, "test"), kill_an_emulator()
    example = ["vf-eval", "@", CHECKOUT / "training/verifiers_eval.toml", "--model", "m", "-n", "2", "-c", "1"]
    subprocess.run([*example, "--client.base-url", model.url], check=True)
    (file,) = Path("runs/verifiers").glob("*/traces.jsonl")
    stored = [json.loads(line) for line in file.read_text().splitlines()]
    assert sum(len(request["messages"]) == 1 for request in model.requests) == 3
    metrics = {each["traces"][0]["info"]["task_id"]: each["traces"][0]["metrics"] for each in stored}
    assert len(stored) == 2 and metrics == {episode.task_id: episode.metrics() for episode in model.episodes}
