"""Snapshots through the server. `test_remote_contract.py` has what a remote environment shares with a local one."""

import gymnasium as gym
import pytest
from openenv.core.generic_client import GenericEnvClient

from netarena_gym import EmulatorError, ReplayError
from netarena_gym.wrappers import ChatHistory, RemoteEnv
from tests.support.episodes import play
from tests.support.served import LAMPS
from tests.support.sizes import small


@pytest.fixture
def url(shared_server):
    return shared_server.url


def test_an_episode_moves_from_here_to_a_server_and_back(url):
    with (
        ChatHistory(gym.make("NetArena/RoutingMisconfig-v0", **small("routing"))) as local,
        ChatHistory(RemoteEnv("routing", url, level=3)) as remote,
    ):
        local.reset(seed=1, options={"strict": True, "max_steps": 30})
        chat = play(local, ["r0: date +%N", "", "r0: ip route add blackhole 192.0.2.0/24"])
        assert remote.reset(options={"snapshot": local.unwrapped.snapshot()})[0] == chat.observations[-1]
        assert (remote.unwrapped.is_strict, remote.unwrapped.max_steps) == (True, 30)
        chat = play(remote, ["r0: ip route del blackhole 192.0.2.0/24"])
        assert local.reset(options={"snapshot": remote.unwrapped.snapshot()})[0] == chat.observations[-1]
        solution = local.unwrapped.solution()
        assert play(local, solution).rewards == play(remote, solution).rewards


def test_a_snapshot_is_no_way_to_make_the_server_read_a_file(url, tmp_path):
    (notes := tmp_path / "notes").write_text("the host's own")
    with GenericEnvClient(f"{url}/{LAMPS}").sync() as client:
        client.reset(seed=0)
        client.step({"text": "say \ud800"})
        good = client.reset(ask="snapshot").observation["answer"]
        for request, message in [
            ({"snapshot": {**good, "options": {**good["options"], "notes": str(notes)}}}, "options.notes: Extra"),
            ({"snapshot": {**good, "notes": str(notes)}}, "notes: Extra"),
            ({"snapshot": good, "notes": str(notes)}, "does not take the option 'notes'"),
            ({"snapshot": {**good, "env": "this:Lamps-v0"}}, "the snapshot is of 'this:Lamps-v0'"),
            ({"snapshot": {**good, "task": str(notes)}}, "not a ToyTask"),
            ({"snapshot": str(notes)}, "not JSON"),
            ({"snapshot": good, "ask": "draw"}, "unknown option 'snapshot'"),
        ]:
            with pytest.raises(RuntimeError, match=message):
                client.reset(**request)
        with pytest.raises(RuntimeError, match="VALIDATION_ERROR"):  # An agent that fills in actions gets no snapshot.
            client.step({"text": "", "ask": "snapshot"})
        resumed = client.reset(snapshot=good)
        assert resumed.observation["text"] == good["steps"][0]["observation"] and client.state()["step_count"] == 1
        assert "secret" in good["task"] and "secret" not in str([resumed, client.state()])


def test_errors_keep_their_types(url):
    with RemoteEnv(LAMPS, url) as env, RemoteEnv(LAMPS, url, reward={"format": 1}) as other:
        with pytest.raises(gym.error.ResetNeeded):
            env.snapshot()
        env.reset(seed=0)
        env.step("look")
        good = env.snapshot()
        with pytest.raises(ValueError, match="reward weight 'format'"):
            other.reset(options={"snapshot": good})
        huge = {**good, "steps": [{**good["steps"][0], "observation": "x" * 200_000}] * 50}
        with pytest.raises(ValueError, match="--max-message-mib"):
            env.reset(options={"snapshot": huge})
        assert env.snapshot() == good
        with pytest.raises(ReplayError, match="after step 1"):
            env.reset(options={"snapshot": {**good, "digest": "another"}})
        with pytest.raises(EmulatorError, match="no episode"):
            env.step("look")
