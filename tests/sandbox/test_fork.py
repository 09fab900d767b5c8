"""Whatever a forked child does with an environment that it has inherited, its parent's episode goes on unharmed."""

import subprocess
import sys

import pytest

from tests.support.served import entries

# A program of its own, so that each child can end as programs do: with its exit handlers and finalizers.
PARENT = """
import gc, os, sys
import pytest
from netarena_gym import EmulatorError
from netarena_gym.remote.env import make
from tests.support.episodes import play

def step():
    for action in (env.unwrapped.idle_action, "", *solution):
        with pytest.raises(EmulatorError, match="call reset"):
            env.step(action)

def reset():
    env.reset(seed=5)
    assert play(env, env.unwrapped.solution()).safe_success
    env.close()

def close():
    env.close()

def collect():
    del globals()["env"]
    gc.collect()

env = make(*sys.argv[1:], level=1)
env.reset(seed=1)
solution = env.unwrapped.solution()
alone = play(env, solution)
env.reset(seed=1)
for act in (step, reset, close, collect, sys.exit):
    if not (child := os.fork()):
        sys.exit(act())
    assert os.waitpid(child, 0)[1] == 0, act
after = play(env, solution)
assert after.safe_success and after.rewards == alone.rewards
env.close()
"""


def run_parent(*arguments):
    parent = subprocess.run([sys.executable, "-c", PARENT, *arguments], capture_output=True, text=True, timeout=300)
    assert parent.returncode == 0, parent.stderr


@pytest.mark.parametrize("entry", entries("routing", "k8s", "capacity"))  # The others are built as routing is.
def test_a_forked_child_leaves_a_local_episode_alone(entry):
    run_parent(entry.name)


def test_a_forked_child_leaves_a_remote_episode_alone(shared_server):
    run_parent("routing", shared_server.url)
