"""Environments share a control plane, and can tell nothing of it, of one another or of earlier episodes."""

import contextlib
import json
import re
import uuid

import gymnasium as gym
import pytest

from netarena_gym.envs.k8s.cluster.plane import GROUP_VARIABLE, ControlPlane
from netarena_gym.envs.k8s.cluster.programs import find_programs
from tests.k8s.helpers import apply, patch, policy, run
from tests.support import small_cluster
from tests.support.episodes import play
from tests.support.small_cluster import in_pod, start

READS = [
    "kubectl get all,netpol,cm,endpoints,endpointslices,events,ns -A -o wide",
    "kubectl get deploy,pods,cm,ns -o yaml --show-managed-fields | grep -v '^ *[a-zA-Z]*:$' | head -c 7900",
    "kubectl describe deploy,pods,svc,ns",
    "kubectl logs deploy/web; kubectl logs -n kube-system deploy/coredns",
    "kubectl logs -l app=api --prefix | sort -s -k1,1",  # kubectl itself takes the Pods in a random order.
    in_pod("env; cat /etc/hosts /etc/resolv.conf; ls -A /tmp; curl api api localhost:8080; dig +short many.example"),
]
WRITES = [
    "kubectl rollout restart deploy/api; kubectl get deploy api -o yaml",
    "kubectl scale deploy/web --replicas=2 -o yaml; kubectl annotate ns shop a=b; kubectl label pods --all c=d",
    "kubectl create service clusterip canary --tcp=1 -o yaml; kubectl create cm canary -n data",
    in_pod("echo canary > /tmp/canary"),
    patch("deploy web", {"spec": {"replicas": "many"}}),
    patch("cm coredns -n kube-system", {"data": {"Corefile": ". {\nrewrite nonsense\n}"}}),
    "kubectl set env deploy/api BIND_ADDRESS=127.0.0.1; kubectl delete pod -n partner --all",
    apply(policy("canary", "shop", podSelector={}, policyTypes=["Egress"])),
]


@pytest.fixture(scope="module")
def env():
    with small_cluster.make() as made:
        yield made


@pytest.fixture(scope="module")
def other():
    with small_cluster.make() as made:
        made.reset(seed=99)
        yield made


def control(env):
    return env.unwrapped._cluster.control


def test_the_same_actions_give_the_same_bytes_and_no_real_name(env, other):
    start(env), start(other)
    assert control(env).plane.pids == control(other).plane.pids
    for action in [*WRITES, *READS]:
        assert (stepped := env.step(action)) == other.step(action), action
        assert control(env).plane.tenant not in stepped[0] and control(env).plane.token not in stepped[0]


def solved_without_times(env):
    """The oracle's episode, without the time that curl reports for a failed connection."""
    played = play(env, env.unwrapped.solution())
    played.observations = [re.sub(r"(?m)^(curl: .* after )\d+ ms", r"\1", each) for each in played.observations]
    return played


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(8))
def test_the_same_seed_gives_the_same_episode(env, other, seed):
    assert env.reset(seed=seed) == other.reset(seed=seed)
    assert solved_without_times(env) == solved_without_times(other)


def test_nothing_reaches_another_environment_or_survives_a_reset(env, other):
    start(env), start(other)
    fresh = play(env, READS).observations
    play(env, WRITES)
    assert play(other, READS).observations == fresh
    theirs = control(env).tenant.namespaces["shop"]
    pod = control(env).gateway.controllers.snapshot.pods_of("shop/web")[0].name
    assert "Forbidden" in run(other, f"kubectl get svc -n {theirs}")
    assert "NotFound" in run(other, f"kubectl get --raw /api/v1/namespaces/{theirs}/pods/{pod}/log")
    assert play(start(env), READS).observations == fresh


def test_no_metadata_tells_a_faulty_object_from_the_rest(env):
    env.reset(seed=3, options={"level": 3})
    for resource in ("netpol", "svc", "cm", "deploy", "pods", "ns"):
        query = "[.items[].metadata | del(.name, .namespace, .uid, .labels)] | unique"
        shown = run(env, f"kubectl get {resource} -A --show-managed-fields -o json | jq -c '{query}'")
        assert len(json.loads(shown)) == 1 and "managedFields" not in shown and "annotations" not in shown, shown


@pytest.mark.soak
def test_a_tenants_name_can_pass_between_the_two_environments(monkeypatch):
    monkeypatch.setenv(GROUP_VARIABLE, uuid.uuid4().hex)  # No other test may take the name meanwhile.
    tenants, listing = set(), "kubectl get all,netpol,cm -A -o name"
    with contextlib.closing(ControlPlane(find_programs())):  # It keeps the server running.
        for name in ("K8sIncident", "K8sPolicy", "K8sIncident"):
            with gym.make(f"NetArena/{name}-v0", services=5) as made:
                made.reset(seed=0)
                world = made.unwrapped._cluster
                tenants.add(getattr(world, "control", world).plane.tenant)
                assert "leftover" not in run(made, listing)
                assert "created" in run(made, "kubectl create service clusterip leftover --tcp=1")
                assert ("created" in run(made, "kubectl create cm leftover")) != (name == "K8sPolicy")
    assert len(tenants) == 1
