"""The server, as OpenEnv's own client and a bare WebSocket see it."""

import json
import os
import re
import subprocess
import threading
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import gymnasium as gym
import httpx
import pytest
from openenv.core.generic_client import GenericEnvClient
from pydantic import ImportString, create_model
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from netarena_gym import EmulatorError, SetupError
from netarena_gym.core.options import Count, Options
from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.serving.admission import refused_options
from netarena_gym.wrappers import RemoteEnv
from tests.support.episodes import play
from tests.support.isolation import isolated
from tests.support.processes import descendants, survivors
from tests.support.runs import NETARENA, netarena
from tests.support.served import CHECKOUT, LAMPS, served
from tests.support.soak import soak_except

TOKEN = "a-token-of-the-tests-own"
IDLE_SECONDS = 2


@pytest.fixture
def url(shared_server):
    return shared_server.url


@pytest.fixture(scope="module")
def strict_server():
    limits = ["--max-sessions", 2, "--max-message-mib", 1, "--idle-seconds", IDLE_SECONDS]
    with served("routing", LAMPS, *limits, token=TOKEN) as server:
        yield server


@pytest.fixture
def strict(strict_server, monkeypatch):
    monkeypatch.setenv("NETARENA_TOKEN", TOKEN)
    return strict_server


def socket_to(url, env=LAMPS, token="", **settings):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return connect(f"ws{url.removeprefix('http')}/{env}/ws", additional_headers=headers, proxy=None, **settings)


def exchange(socket, kind, **data):
    socket.send(json.dumps({"type": kind, "data": data}))
    return json.loads(socket.recv())["data"]


def get(url, **headers):
    return httpx.get(url, headers=headers, trust_env=False)


def test_openenvs_own_client_plays_an_episode(url):
    with gym.make("NetArena/RoutingMisconfig-v0") as local:
        brief, info = local.reset(seed=7, options={"level": 2})
        task, solution = local.unwrapped.task, local.unwrapped.solution()
        rewards = play(local, solution).rewards
    with GenericEnvClient(f"{url}/routing").sync() as client:
        first = client.reset(seed=7, level=2)
        results = [client.step({"text": action}) for action in solution]
        state = client.state()
        with pytest.raises(RuntimeError, match="VALIDATION_ERROR"):  # An agent that fills in actions gets no answer.
            client.step({"text": "", "ask": "solution"})
    assert (first.observation["text"], first.done) == (brief, False)
    assert [result.reward for result in results] == rewards
    assert [result.done for result in results] == [False] * (len(solution) - 1) + [True]
    assert state == {"episode_id": info["task_id"], "step_count": len(solution)}
    assert not any(kind in str([first, results]) for kind in task.kinds)


def test_the_examples_in_the_docs(url):
    examples = re.findall("```python\n(.*?)```", (CHECKOUT / "docs/serving.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example.replace("http://127.0.0.1:8000", url), {})


def test_it_offers_every_environment_on_loopback(url):
    assert url.startswith("http://127.0.0.1:")
    for entry in ENVIRONMENTS:
        assert get(f"{url}/{entry.name}/metadata").json()["name"] == entry.id
        assert get(f"{url}/{entry.id}/health").json() == {"status": "healthy"}
    assert get(f"{url}/routing/schema").json()["action"]["required"] == ["text"]
    assert "routing" in get(url).text


def test_no_route_goes_round_the_cap(url):
    for page in ("reset", "step", "mcp", "Session/tasks"):
        assert httpx.post(f"{url}/routing/{page}", json={}, trust_env=False).status_code == 404
    with pytest.raises(InvalidStatus, match="404"), connect(f"ws{url.removeprefix('http')}/routing/mcp", proxy=None):
        pass


def test_no_name_makes_it_import_code(url):
    for name in ("this:NetArena/RoutingMisconfig-v0", "CartPole-v1", "routing/../k8s"):
        with pytest.raises(ValueError, match="unknown environment"):
            RemoteEnv(name, url)


@pytest.mark.parametrize("origin", ["https://example.org", "null", "http://127.0.0.1:3000"])
def test_a_web_page_cannot_drive_it(url, origin):
    with pytest.raises(InvalidStatus, match="403"), socket_to(url, origin=origin):
        pass
    assert get(f"{url}/routing/schema", origin=origin).status_code == 403


def test_a_name_that_was_rebound_to_loopback_is_refused(url):
    hosts = ["example.org", "localhost.example.org", "127.0.0.1.example.org", "[", "localhost:1", "[::1]:1"]
    assert [get(f"{url}/routing/health", host=host).status_code for host in hosts] == [403] * 4 + [200] * 2


def test_any_other_address_needs_a_token():
    def attempt(token):
        command = isolated([*NETARENA, "serve", "--host", "0.0.0.0"])
        return subprocess.run(command, env={**os.environ, "NETARENA_TOKEN": token}, capture_output=True, timeout=120)

    assert b"0.0.0.0 is not loopback, so the server needs a token" in attempt("").stderr
    assert b"shorter than 16" in attempt("short").stderr


def test_mistakes_in_the_command(url):
    assert "did you mean 'routing'" in netarena("serve", "ruoting").error
    assert "max_sessions=0" in netarena("serve", "--max-sessions", 0).error
    assert "Address already in use" in netarena("serve", "--port", url.rpartition(":")[2]).error


def test_the_token_is_demanded_and_stays_out_of_the_sandbox(strict, monkeypatch):
    with RemoteEnv("routing", strict.url) as env:
        env.reset(seed=0)
        seen = env.step("r0: env; cat /proc/*/environ")[0]
        assert "PATH=" in seen and TOKEN not in seen + str(env.spec)
    with pytest.raises(ValueError, match="unknown environment 'k8s'"):
        RemoteEnv("k8s", strict.url)
    assert get(f"{strict.url}/routing/schema").status_code == 401
    assert get(f"{strict.url}/routing/schema", authorization=f"Bearer {TOKEN}", host="far.example").status_code == 200
    for wrong in ("", TOKEN[:-1], TOKEN + "x"):
        monkeypatch.setenv("NETARENA_TOKEN", wrong)
        with pytest.raises(SetupError, match="NETARENA_TOKEN"):
            RemoteEnv("routing", strict.url)


def test_sessions_are_capped_over_all_environments(strict):
    with socket_to(strict.url, "routing", TOKEN), RemoteEnv(LAMPS, strict.url) as second:
        with pytest.raises(SetupError, match=r"all 2 sessions are in use.*--max-sessions"):
            RemoteEnv(LAMPS, strict.url)
        second.close()
        for _ in range(20):  # A place is free as soon as close() returns.
            RemoteEnv(LAMPS, strict.url).close()


def test_messages_are_capped(strict):
    with socket_to(strict.url, token=TOKEN) as socket, pytest.raises(ConnectionClosed):
        exchange(socket, "reset", task="x" * 2**20)
    with RemoteEnv(LAMPS, strict.url) as env:
        with pytest.raises(ValueError, match="--max-message-mib"):
            env.reset(options={"task": "x" * 2**20})
        env.reset(seed=0)
        assert not env.step("\N{GRINNING FACE}" * 2**20)[4]["valid_action"]  # The longest that an action gets.


def test_an_idle_session_is_reaped_and_a_busy_one_is_not(strict):
    with RemoteEnv("routing", strict.url) as env:
        brief, _ = env.reset(seed=0)
        emulator = descendants(strict.process.pid)
        assert env.step(f"r0: sleep {IDLE_SECONDS + 0.5}; echo awake")[0].startswith("awake")
        assert emulator and not survivors(emulator, timeout=30)
        time.sleep(0.5)
        with pytest.raises(EmulatorError, match=f"idle for {IDLE_SECONDS} s"):
            env.step("r0: true")
        assert env.reset(seed=0)[0] == brief


@pytest.mark.parametrize("name", [*soak_except([each.name for each in ENVIRONMENTS], "capacity", "k8s"), LAMPS])
def test_no_option_makes_it_read_a_file(url, name, tmp_path):
    """Whoever opened this pipe for reading would let the writer through."""
    os.mkfifo(bait := tmp_path / "bait")
    writer = threading.Thread(target=lambda: bait.open("w").close(), daemon=True)
    writer.start()
    with socket_to(url, name) as socket:
        names = exchange(socket, "reset", ask="options")["observation"]["answer"]
        for option in {*names, "manifests", "model", "topology", "task", "reward", "render_mode", "seed", "id"}:
            for value in (str(bait), [str(bait)]):
                for ask in (None, "draw", "options"):
                    assert exchange(socket, "reset", ask=ask, **{option: value})["message"].startswith("ValueError: ")
    assert writer.is_alive()
    bait.read_text()


def test_an_option_is_refused_unless_its_type_is_plain():
    plain = {"size": Count | None, "shape": Literal["ring", "star"], "shares": tuple[Annotated[float, "x"], ...]}
    other = {"file": Path | None, "text": str, "names": list[str], "code": ImportString, "any": Any, "bare": list}
    other |= {"mixed": int | Path, "table": dict[str, int]}
    fields = {name: (annotation, None) for name, annotation in {**plain, **other}.items()}
    assert refused_options(create_model("Own", __base__=Options, **fields)) == list(other)


def test_nonsense_gets_an_error_and_harms_no_other_session(url):
    messages = ["{", "[]", "[" * 100_000, b"\xff", '{"type": "step", "data": {"text": 1}}', '{"type": "eval"}']
    messages += [json.dumps({"type": "reset", "data": data}) for data in [{"seed": -1}, {"ask": []}, {"\ud800": 1}]]
    messages += ['{"type": "step", "data": {"text": "look"}}', '{"type": "reset", "data": {"ask": "close"}}']
    with RemoteEnv(LAMPS, url) as env:
        env.reset(seed=0)
        for message in messages:
            with socket_to(url) as socket:
                socket.send(message)
                assert json.loads(socket.recv())["type"] == "error", message
        assert play(env, env.solution()).safe_success
