"""A real Ray cluster of two nodes, which loses a worker and then a node."""

import json
import os
import pickle
import re
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from netarena_gym.agents import make_agent
from netarena_gym.evaluation import evaluate
from tests.evaluation.two_ray_nodes import AGENT, EPISODES, SEARCH
from tests.support.isolation import isolated
from tests.support.model_servers import completion, scripted_server
from tests.support.runs import netarena, substance
from tests.support.served import CHECKOUT

SUITE = 'options = {level = 1}\n[[parts]]\nenv = "routing"\nweight = 3\n[[parts]]\nenv = "capacity"\n'


def run_on_two_nodes(folder, *arguments):
    (folder / "suite.toml").write_text(SUITE)
    with tempfile.TemporaryDirectory() as home:  # A short path, for Ray's sockets.
        variables = {
            "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin",
            "HOME": home,
            "RAY_TMPDIR": home,
            "PYTHONPATH": str(CHECKOUT),
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            # Patient with slow workers, and quick to see that a node is gone.
            "RAY_agent_register_timeout_ms": "300000",
            "RAY_worker_register_timeout_seconds": "300",
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_failure_threshold": "3",
        }
        command = isolated([sys.executable, Path(__file__).with_name("two_ray_nodes.py"), folder, *arguments])
        result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=1800)
    assert result.returncode == 0, result.stderr[-3000:]
    return json.loads((folder / "report.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ray")


@pytest.fixture(scope="module")
def report(folder):
    return run_on_two_nodes(folder)


def test_a_lost_worker_or_node_costs_no_episode_and_doubles_none(report):
    print(report)
    assert len(report["killed_after"]) == 2 and max(report["killed_after"]) < EPISODES
    assert sorted(report["results"]) == [["Episode", index] for index in range(EPISODES)]
    assert report["emulators"] and not report["emulators_left"]


def test_the_episodes_are_those_of_a_local_run(report, folder):
    summary = evaluate(folder / "suite.toml", AGENT, out=folder / "local", episodes=EPISODES)
    assert substance(folder / "ray") == substance(folder / "local") and 0 < summary["safe_success_rate"] < 1


def test_mistakes_are_named(report):
    assert "no Ray cluster answers" in report["wrong_address"] and "not a Ray address" in report["no_address"]
    assert "cannot be sent to Ray's workers" in report["locked_agent"]


def test_clients_of_models_can_be_sent_to_a_worker(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-drivers-key")
    with scripted_server(lambda *_: completion("look")) as (url, requests):
        agents = [make_agent("openai:any", base_url=url), make_agent(f"a2a:{url}")]
        monkeypatch.delenv("OPENAI_API_KEY")
        copies = pickle.loads(pickle.dumps(agents))
        assert copies[0].complete([{"role": "user", "content": "?"}], 0).text == "look"
    assert requests[0]["authorization"] == "Bearer the-drivers-key"
    assert [copy.identity() for copy in copies] == [agent.identity() for agent in agents]


@pytest.mark.soak
def test_other_runs_and_other_failures(tmp_path):
    report = run_on_two_nodes(tmp_path, "--thorough")
    print(report)
    assert not report["extended"] and len(substance(tmp_path / "ray")) == EPISODES + 1
    assert not report["searched"] and not netarena(*SEARCH, "--out", tmp_path / "local").error
    assert sorted(substance(tmp_path / "search")) == sorted(substance(tmp_path / "local"))
    assert report["model"] == [[index, True] for index in range(4)] and report["still_joined"]
    assert re.match("SetupError: .*only_here.*its module on every node", report["missing_agent"])
    assert re.match("SetupError: .*only_here.*same version", report["missing_module"])
    assert re.match("ValueError: .*raised ZeroDivisionError", report["bad_agent"])
    assert len(report["deadly"]) == 2 and all("Ray lost the episode" in message for message in report["deadly"])
