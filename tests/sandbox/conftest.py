import gymnasium as gym
import pytest

import netarena_gym  # noqa: F401
from tests.sandbox.places import Node, Pod
from tests.support import small_cluster


@pytest.fixture(scope="module")
def made():
    with gym.make("NetArena/RoutingMisconfig-v0", level=1, kinds=["echo_ignored"], routers=1, max_steps=100) as env:
        yield env.unwrapped


@pytest.fixture
def env(made):
    made.reset(seed=0)
    return made


@pytest.fixture(scope="module")
def cluster():
    with small_cluster.make() as env:
        yield env.unwrapped


@pytest.fixture
def node(made):
    return Node(made)


@pytest.fixture
def pod(cluster):
    return Pod(cluster)


@pytest.fixture(params=["node", "pod"])
def place(request):
    """Each sort of place where an agent's command runs, in a new episode."""
    return request.getfixturevalue(request.param)
