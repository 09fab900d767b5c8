import gymnasium as gym
import pytest

from netarena_gym.core.files import end_with_whole_line, write_whole
from netarena_gym.envs import registry
from tests.support.toy_env import ToyEnv


@pytest.mark.parametrize("own", [False, True], ids=["ours", "a user's"])
def test_an_environment_works_after_its_first_reset_has_raised(own, monkeypatch):
    monkeypatch.setitem(gym.registry, "Tests/Own-v0", gym.envs.registration.EnvSpec("Tests/Own-v0", ToyEnv))
    with registry.make("Tests/Own-v0") if own else gym.make("NetArena/RoutingMisconfig-v0", level=1) as env:
        with pytest.raises(ValueError, match="level=4"):
            env.reset(options={"level": 4})
        env.reset(seed=1)
        assert [env.step(env.unwrapped.idle_action)[4]["commands"] for _ in range(2)] == [1, 2]


@pytest.mark.parametrize(
    ("tail", "kept"),
    [(b"", b""), (b'{"b": 2', b""), (b'{"b": 2}', b'{"b": 2}\n'), (b'{"b": "' + b"x" * 70_000, b"")],
    ids=range(4),
)
@pytest.mark.parametrize("head", [b"", b'{"a": 1}\n'])
def test_only_a_last_line_that_was_cut_short_is_dropped(tmp_path, head, tail, kept):
    (tmp_path / "log").write_bytes(head + tail)
    end_with_whole_line(tmp_path / "log")
    assert (tmp_path / "log").read_bytes() == head + kept


def test_a_write_that_fails_leaves_the_earlier_file_alone(tmp_path):
    def pieces():
        yield b"new"
        raise OSError("the disk is full")

    write_whole(tmp_path / "data", [b"old"])
    with pytest.raises(OSError, match="disk is full"):
        write_whole(tmp_path / "data", pieces())
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("data", b"old")]
