"""Kinds have explicit, unique names, and every kind of setting says how it is applied."""

import typing
from typing import Literal

import gymnasium as gym
import pytest

from netarena_gym.emulator.lab import Lab
from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.extend import Fault
from netarena_gym.netmodel.base import BaseSetting
from netarena_gym.netmodel.settings import Setting
from tests.support.own_tasks import forgetful  # noqa: F401

ROUTING = "NetArena/RoutingMisconfig-v0"


@pytest.mark.parametrize("entry", ENVIRONMENTS, ids=lambda entry: entry.name)
def test_every_kind_has_a_summary_and_its_name_cannot_be_taken(entry):
    env = gym.make(entry.id).unwrapped
    for name, kind in env.catalogue().items():
        assert kind.family and kind.summary.endswith("."), name
        with pytest.raises(ValueError, match=f"there is a built-in kind called '{name}'"):
            env.catalog.add(name, env.catalog[name])


@pytest.mark.usefixtures("forgetful")
def test_a_users_kind_can_be_named_and_keeps_its_released_name_otherwise():
    class IPv6RouteMissing(Fault):
        def inject(self, site):
            site.router().switch("ip_forward", on=False)

    class IPv6Off(IPv6RouteMissing, name="ipv6_off"):
        pass

    env = gym.make(ROUTING, level=1).unwrapped
    assert env.generate(0, {"kinds": [IPv6RouteMissing]}).kinds == ("i_pv6_route_missing",)
    assert env.generate(0, {"kinds": [IPv6Off]}).kinds == ("ipv6_off",)
    with pytest.raises(ValueError, match="there is another kind called 'ipv6_off'"):
        type("Other", (Fault,), {}, name="ipv6_off")


def test_every_kind_of_setting_says_how_it_is_applied():
    for kind in typing.get_args(typing.get_args(Setting)[0]):
        assert kind.kernel_calls is not BaseSetting.kernel_calls, kind


def test_a_setting_that_does_not_say_how_it_is_applied_raises():
    class Vlan(BaseSetting):
        type: Literal["vlan"] = "vlan"

    task = gym.make(ROUTING).unwrapped.generate(0)
    lab = Lab()
    try:
        with pytest.raises(NotImplementedError, match="Vlan does not say how it is applied"):
            lab.load(task.segments, {**task.healthy, "r0": (Vlan(),)}, task.flows(), seed=0)
    finally:
        lab.close()
