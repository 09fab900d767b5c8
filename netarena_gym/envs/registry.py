"""The environments' Gymnasium IDs and command-line names. Their code is imported on first use."""

import inspect
from typing import Any, NamedTuple

import gymnasium as gym

from netarena_gym.core import plugins


class Entry(NamedTuple):
    """An environment's command-line name, its Gymnasium ID and its class. A name keeps its ID for good."""

    name: str
    id: str
    entry_point: str
    summary: str


ENVIRONMENTS = (
    Entry(
        "routing",
        "NetArena/RoutingMisconfig-v0",
        "netarena_gym.envs.routing.env:RoutingEnv",
        "Repair routers and hosts with ip, iptables, nft, sysctl and tc",
    ),
    Entry(
        "k8s",
        "NetArena/K8sPolicy-v0",
        "netarena_gym.envs.k8s.env:K8sEnv",
        "Repair an application's NetworkPolicies and Services with kubectl",
    ),
    Entry(
        "capacity",
        "NetArena/CapacityPlanning-v0",
        "netarena_gym.envs.capacity.env:CapacityEnv",
        "Query, change and plan a datacenter topology with Python",
    ),
    Entry(
        "dynamic-routing",
        "NetArena/DynamicRouting-v0",
        "netarena_gym.envs.dynamic_routing.env:DynamicRoutingEnv",
        "Repair the OSPF and BGP of FRR routers with vtysh",
    ),
    Entry(
        "buildout",
        "NetArena/NetworkBuildout-v0",
        "netarena_gym.envs.buildout.env:BuildoutEnv",
        "Extend, isolate, reroute and renumber a network that is in use",
    ),
    Entry(
        "incident",
        "NetArena/NetworkIncident-v0",
        "netarena_gym.envs.incident.env:IncidentEnv",
        "Work a vague ticket on a site with firewalls, NAT, OSPF, BGP, tunnels, DNS and IPv6",
    ),
    Entry(
        "k8s-incident",
        "NetArena/K8sIncident-v0",
        "netarena_gym.envs.k8s_incident.env:K8sIncidentEnv",
        "Work a vague ticket on a cluster whose Pods run, with kubectl exec, logs, events and CoreDNS",
    ),
)


def register_environments() -> None:
    """Register the built-in environments with Gymnasium."""
    for entry in ENVIRONMENTS:
        if entry.id not in gym.registry:
            # If a first reset() or step() raises, Gymnasium's passive checker fails at the next step().
            gym.register(entry.id, entry.entry_point, disable_env_checker=True)


def environments() -> list[Entry]:
    """Return the built-in environments, then those that users have registered by class, which go by their IDs."""
    from netarena_gym.core.env import NetArenaEnv

    plugins.load()
    entries = list(ENVIRONMENTS)
    for spec in list(gym.registry.values()):
        if isinstance(made := spec.entry_point, type) and issubclass(made, NetArenaEnv):
            summary = inspect.cleandoc(made.__doc__ or "").partition("\n")[0]
            entries.append(Entry(spec.id, spec.id, f"{made.__module__}:{made.__qualname__}", summary))
    return entries


def environment_id(name: str) -> str:
    """Return the Gymnasium ID for a command-line name or a registered ID. No name can make it import code."""
    plugins.load()
    for entry in ENVIRONMENTS:
        if name == entry.name:
            return entry.id
    if name in gym.registry:
        return name
    choices = ", ".join(entry.name for entry in environments())
    raise ValueError(f"unknown environment {name!r}; choose from {choices}, or give a registered Gymnasium ID")


def make(name: str, **options: Any) -> gym.Env[str, str]:
    """Call `gym.make` with a command-line name or an ID, and refuse an environment that is not NetArena's."""
    from netarena_gym.core.env import NetArenaEnv

    env = gym.make(environment_id(name), **{"disable_env_checker": True, **options})
    if not isinstance(env.unwrapped, NetArenaEnv):
        env.close()
        raise ValueError(f"{name} is not a NetArena environment")
    return env
