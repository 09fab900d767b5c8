import importlib.util
import subprocess
import sys
from collections import Counter

import pytest

from netarena_gym import SetupError
from netarena_gym.agents import make_agent
from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.evaluation import Job, rollout, summarize
from tests.support.sizes import small
from tests.support.toy_env import TOY, lamplighter


def played(agent, count, env=TOY, **options):
    return list(rollout([Job(env, seed, options, index=seed) for seed in range(count)], agent, workers=1))


@pytest.mark.parametrize(
    "env", [pytest.param(each.name, marks=() if each.name == "routing" else pytest.mark.soak) for each in ENVIRONMENTS]
)
def test_baselines_on_every_environment(env):
    assert summarize(played("oracle", 2, env, **small(env)))["safe_success_rate"] == 1
    idle = summarize(played("noop", 1, env, max_steps=2, **small(env)))
    assert (idle["success_rate"], idle["safe_rate"], idle["failure_modes"]["out_of_steps"]) == (0, 1, 1)
    assert summarize(played("noisy:1", 4, env, max_steps=8, **small(env)))["safe_success_rate"] == 0


def test_noisy_errs_as_often_as_it_says_and_in_several_ways():
    summary = summarize(played("noisy:0.3", 400, max_steps=8))
    low, high = summary["safe_success_interval"]
    assert low < 0.7 < high
    assert all(summary["failure_modes"][mode] > 8 for mode in ("unreadable_action", "wrong_repair", "out_of_steps"))


def test_two_noisy_agents_err_independently():
    one, other = (
        {each.index for each in played(name, 120, max_steps=4) if not each.is_success}
        for name in ["noisy:0.2", "noisy:0.21"]
    )
    assert len(one & other) < len(one) / 2


def test_random_plays_readable_actions_and_repeats_itself():
    turns, again = ([turn for each in played("random", 5) for turn in each.turns] for _ in range(2))
    first, second = ([turn.action for turn in each] for each in (turns, again))
    assert first == second and len(Counter(first)) > 8
    assert all(turn.valid_action for turn in turns)


@pytest.mark.parametrize("agent", [lamplighter, "python:tests.support.toy_env:lamplighter"])
def test_a_function_is_an_agent(agent):
    episodes = played(agent, 5)
    assert all(episode.is_success for episode in episodes)
    assert episodes[0].agent == "python:tests.support.toy_env:lamplighter"


def test_a_module_in_the_working_directory_is_found(tmp_path, monkeypatch):
    (tmp_path / "my_lamp_agent.py").write_text("def act(messages):\n    return {}['key']\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(ValueError, match=r"act raised KeyError: 'key' \(.*my_lamp_agent.py, line 2\)"):
        played("python:my_lamp_agent:act", 1)


def test_a_reply_that_is_no_text_is_a_bug_and_not_a_score():
    with pytest.raises(ValueError, match="must return its reply as a str, not as NoneType"):
        played(lambda messages: None, 1)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("orakle", {}, "'orakle'.*did you mean 'oracle'"),
        ("openai:", {}, "openai:MODEL"),
        ("noisy:1.5", {}, "from 0 to 1.*'1.5'"),
        ("noisy:nan", {}, "from 0 to 1"),
        ("oracle", {"style": "cot"}, "takes no setting.*style"),
        ("python:no_such_module:act", {}, "cannot import.*no_such_module"),
        ("python:json:laods", {}, "'laods'.*did you mean 'loads'"),
        ("python:json:__doc__", {}, "neither a function nor an agent"),
        ("python:json:dumps", {"style": "reakt"}, "style='reakt'.*'react'"),
        ("python:json:dumps", {"temperature": 1}, "unknown setting.*'temperature'"),
        ("openai:m", {"base_url": "localhost:8000"}, "not an address"),
        ("a2a:http://127.0.0.1:port", {}, "not an address"),
    ],
)
def test_mistakes_are_named(name, settings, message):
    with pytest.raises(ValueError, match=message):
        make_agent(name, **settings)


@pytest.mark.parametrize("name", ["openai:model", "hf:model", "a2a:http://127.0.0.1:1"])
def test_a_missing_package_comes_with_its_install_command(name, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda module: None)
    with pytest.raises(SetupError, match=rf"pip install .*\[{name.partition(':')[0]}\]"):
        make_agent(name)


def test_importing_loads_no_optional_dependency():
    optional = {"torch", "transformers", "openai", "a2a", "httpx", "matplotlib", "playwright"}
    code = f"import sys, netarena_gym.agents, netarena_gym.evaluation; print({optional} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
