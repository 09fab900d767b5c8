"""The Inspect task, through `inspect_ai.eval` and the command line."""

import math
import subprocess
import sys

import inspect_ai
import pytest
from inspect_ai.log import list_eval_logs, read_eval_log

from netarena_gym.training.inspect_task import netarena
from tests.integrations.scripted import BRACES, ENVS, OPTIONS, SYSTEM, cut_short, kill_an_emulator, mixed, plain
from tests.support.model_servers import error
from tests.support.served import CHECKOUT

MODEL = "openai-api/scripted/m"
FULL = error(400, "This model's maximum context length is 10 tokens", code="context_length_exceeded")


@pytest.fixture(autouse=True)
def model(model, monkeypatch):
    for name, value in {"SCRIPTED_BASE_URL": model.url, "SCRIPTED_API_KEY": "none", "INSPECT_DISPLAY": "none"}.items():
        monkeypatch.setenv(name, value)
    model.episodes = mixed(3, "test")
    return model


def evaluate(task=None, **settings):
    (log,) = inspect_ai.eval(task or netarena("routing", 1, **OPTIONS), model=MODEL, max_retries=0, **settings)
    return log


def check_score(sample, episode, turns=None):
    (score,) = sample.scores.values()
    values = {name: value for name, value in score.value.items() if not math.isnan(value)}
    assert values.pop("reward") == episode.reward(turns)
    assert (values, score.metadata["task_id"]) == (episode.metrics(turns), episode.task_id)


def means(log):
    return {score.name: (score.metrics["mean"].value, score.scored_samples) for score in log.results.scores}


def test_scores_are_the_plain_environments_on_the_test_split(model):
    log = evaluate(netarena(ENVS, 3, system_prompt=SYSTEM, **OPTIONS), epochs=2)
    assert len(log.samples) == 6
    for sample in log.samples:
        episode = model.episodes[sample.id]
        check_score(sample, episode)
        assert [message.text for message in sample.messages[:2]] == [SYSTEM, episode.brief]
        assert [message.text for message in sample.messages[2::2]] == episode.actions
        assert sample.messages[5].text == episode.steps[1][0] and BRACES in sample.messages[5].text
    assert all(request["messages"][0]["content"] == SYSTEM for request in model.requests)
    assert means(log)["safe_success_rate"] == (pytest.approx(2 / 3), 3)
    assert means(log)["diagnosis"] == (1, 1)


def test_a_failed_emulator_is_left_out_of_the_metrics(model):
    model.on_turn[1] = kill_an_emulator()
    model.episodes = [plain("routing", seed, "test") for seed in (0, 1)]
    log = evaluate(netarena("routing", 2, **OPTIONS), max_samples=1)
    (failed,) = log.samples[0].scores.values()
    assert math.isnan(failed.value) and "worker has died" in failed.explanation
    assert (log.status, means(log)["reward"]) == ("success", (model.episodes[1].reward(), 1))


def test_a_limit_ends_the_episode_with_the_score_that_it_has(model):
    (sample,) = evaluate(message_limit=5).samples
    assert sample.limit.type == "message"
    check_score(sample, model.episodes[0], turns=2)


def test_so_does_a_full_context_unless_the_brief_fills_it(model):
    model.on_turn[2] = lambda: FULL
    check_score(evaluate().samples[0], model.episodes[0], turns=2)
    model.on_turn[0] = lambda: FULL
    (score,) = evaluate().samples[0].scores.values()
    assert math.isnan(score.value) and "do not fit" in score.explanation


def test_a_reply_that_is_cut_short_is_not_run(model):
    model.on_turn[0] = lambda: cut_short("r0: echo ran")
    (sample,) = evaluate(message_limit=4).samples
    assert "limit on its length" in sample.messages[2].text and "ran\n" not in sample.messages[2].text


def test_the_models_error_is_the_samples_error(model):
    model.on_turn[1] = lambda: error(403, "no entry")
    (sample,) = evaluate(fail_on_error=False).samples
    assert "no entry" in sample.error.message and not sample.scores


def test_cancelling_ends_the_emulator(cancel_at_turn):
    cancel_at_turn(inspect_ai.eval_async(netarena("routing", 1, **OPTIONS), model=MODEL), turn=1)


def test_on_a_server(model, server):
    check_score(evaluate(netarena("routing", 1, server=server, **OPTIONS)).samples[0], model.episodes[0])


def test_the_command_line_finds_the_task_by_its_name(model):
    arguments = ["-T", "env=routing,incident", "-T", "episodes=2", "-T", "level=1", "-T", "strict=true"]
    subprocess.run(["inspect", "eval", "netarena_gym/netarena", "--model", MODEL, *arguments], check=True)
    (log,) = map(read_eval_log, list_eval_logs("logs"))
    for sample, episode in zip(log.samples, model.episodes[:2], strict=True):
        check_score(sample, episode)


def test_the_example(model):
    subprocess.run([sys.executable, CHECKOUT / "training/inspect_eval.py", MODEL, "--episodes", "2"], check=True)
    (log,) = map(read_eval_log, list_eval_logs("runs/inspect"))
    assert means(log)["safe_success_rate"] == (1, 2)
