"""The shared contract, word for word, with each ID standing for a remote environment."""

import dataclasses
from unittest import mock

import gymnasium as gym
import pytest

from netarena_gym.wrappers import RemoteEnv
from tests import test_contract
from tests.support.served import entries
from tests.test_contract import *  # noqa: F403


@pytest.fixture(scope="module", params=entries("routing"))
def entry(request, shared_server):
    arguments = {"env": request.param.name, "server": shared_server.url}
    spec = dataclasses.replace(gym.spec(request.param.id), entry_point=RemoteEnv, kwargs=arguments)
    with mock.patch.dict(gym.registry, {request.param.id: spec}):
        yield request.param


def test_the_contract_is_tried_on_a_remote_environment(env):
    assert isinstance(env.unwrapped, RemoteEnv)


# These two only draw tasks, by the hundred.


@pytest.mark.soak
def test_splits_share_no_structure(env, usual):
    test_contract.test_splits_share_no_structure(env, usual, 40)


@pytest.mark.soak
def test_each_kind_can_be_asked_for_in_both_splits(env, usual):
    test_contract.test_each_kind_can_be_asked_for_in_both_splits(env, usual, 40)
