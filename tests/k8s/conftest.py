import uuid

import gymnasium as gym
import pytest

import netarena_gym  # noqa: F401
from netarena_gym.envs.k8s.cluster.plane import GROUP_VARIABLE
from tests.k8s.helpers import ENV


@pytest.fixture(scope="package")
def env():
    with gym.make(ENV) as made:
        yield made


@pytest.fixture
def own_plane(monkeypatch):
    """Environments made from now on, here or in child processes, share a control plane with no other test."""
    monkeypatch.setenv(GROUP_VARIABLE, uuid.uuid4().hex)
