"""A hand-made, healthy cluster for `k8s-incident`, whose names do not depend on the generator.

`shop/web` calls `shop/api` and a host outside, and `shop/api`, with two Pods, calls `data/db`, which admits no other.
`partner/tool` is another team's.
"""

import random
import shlex

import gymnasium as gym

import netarena_gym  # noqa: F401
from netarena_gym.envs.k8s.model.application import DNS, ContainerPort, Namespace
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s_incident.model.objects import (
    Cluster,
    ConfigMap,
    Deployment,
    EnvVariable,
    ReadinessProbe,
    ServiceOrAlias,
)
from netarena_gym.envs.k8s_incident.model.programs import Dependency, ExternalHost, Program
from netarena_gym.envs.k8s_incident.site.dns import DNS_PROGRAM, with_coredns
from netarena_gym.envs.k8s_incident.task import ClusterSite, DeniedUse, K8sIncidentTask
from netarena_gym.envs.tickets.report import RootCause, TrueAnswer

ENV = "NetArena/K8sIncident-v0"
PORTS = (ContainerPort(name="http", container_port=8080), ContainerPort(name="admin", container_port=9000))
DATAGRAMS = ContainerPort(container_port=5000, protocol="UDP")
EXTERNALS = (
    ExternalHost(name="pay.example", addresses=("203.0.113.7",), port=443),
    ExternalHost(name="many.example", addresses=tuple(f"192.0.2.{n}" for n in range(10, 50)), port=443),
    ExternalHost(name="erp.corp.example", addresses=("10.20.1.5",), port=8443, resolver="10.20.0.53"),
)
_CALLS = {
    "shop/web": [("API", "shop/api", 80), ("PAY", "pay.example", 443)],
    "shop/api": [("DB", "data/db", 80)],
    "data/db": [],
    "partner/tool": [],
}
_FURTHER_FIELDS = {
    "shop/web": {
        "variables": (EnvVariable(name="API", value="api:80"), EnvVariable(name="PAY", value="pay.example:443"))
    },
    "shop/api": {"replicas": 2, "env_from": ("addresses",)},
}


def _task():
    workloads, services, programs = [], [], {DNS.key: DNS_PROGRAM}
    for key, calls in _CALLS.items():
        namespace, name = key.split("/")
        labels, probe = {"app": name}, ReadinessProbe(port="http", path="/healthz")
        fields = {"labels": labels, "selector": labels, "ports": PORTS, "probe": probe, **_FURTHER_FIELDS.get(key, {})}
        workloads.append(Deployment(namespace=namespace, name=name, **fields))
        spec = {"selector": labels, "ports": [{"port": 80, "targetPort": "http"}]}
        services.append(ServiceOrAlias.read(namespace, name, spec))
        dependencies = tuple(Dependency(variable=variable, target=to, port=port) for variable, to, port in calls)
        programs[key] = Program(listens=(*PORTS, DATAGRAMS), calls=dependencies)
    callers = [{"namespaceSelector": {"matchLabels": {"team": "shop"}}, "podSelector": {"matchLabels": {"app": "api"}}}]
    cluster = Cluster(
        namespaces=tuple(Namespace(name=name, labels={"team": name}) for name in ("data", "partner", "shop")),
        workloads=tuple(workloads),
        services=tuple(services),
        config_maps=(ConfigMap(namespace="shop", name="addresses", data={"DB": "db.data:80"}),),
        policies=(NetworkPolicy.read("data", "db", {"podSelector": {}, "ingress": [{"from": callers}]}),),
    )
    cluster = with_coredns(random.Random(0), cluster, EXTERNALS)
    return K8sIncidentTask(
        level=1,
        kinds=("hand-made",),
        outline="hand-made",
        site=ClusterSite(cluster=cluster, programs=programs, externals=EXTERNALS, home="shop", read_only=("partner",)),
        faults=(),
        denied=DeniedUse(source="shop/web", target="data/db", port=8080),
        documents={"policy": "1. Only api may call db."},
        answer=TrueAnswer(outcome="no_fault", causes=((RootCause(clause=1),),)),
        ticket_seed=0,
    )


TASK = _task()


def make():
    """An environment that has not been reset."""
    return gym.make(ENV, services=5, max_steps=100)


def start(env):
    """Reset an environment to the small cluster, and return it unwrapped."""
    env.reset(options={"task": TASK})
    return env.unwrapped


def in_pod(script, deployment="web", flags=""):
    """The action that runs a script in a Deployment's Pod."""
    return f"kubectl exec {flags} deploy/{deployment} -- sh -c -- {shlex.quote(script)}"


def failing(env):
    """The texts of the checks that fail now, on fresh traffic."""
    world = env.unwrapped._cluster
    verdict = world._grader.judge(world.control.gateway.controllers.snapshot, world.data_plane.probe())
    return sorted(check.text for check in verdict.failing)
