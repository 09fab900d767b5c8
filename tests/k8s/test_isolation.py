"""Environments share a control plane, and can tell nothing of it or of one another."""

import json
from email.message import Message

import gymnasium as gym
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym.envs.k8s.cluster.listener import HttpRequest
from tests.k8s.helpers import ENV, apply, cart_lost_checkout, patch, policy, run, start

READS_AND_WRITES = [
    "kubectl get all,netpol,endpoints,endpointslices,ns -A -o wide",
    "kubectl get netpol,svc,ns -A -o yaml --show-managed-fields",
    "kubectl get pods,deploy -o json | tail -n 300",
    "kubectl describe svc,netpol,ns",
    "kubectl get --raw /api; kubectl get secrets -n nowhere",
    "kubectl create service clusterip x --tcp=1 -o yaml; kubectl label svc x a=b -o yaml",
    patch("svc x", {"spec": {"ports": {"a": 1}}}),
    patch("svc x", {"spec": {"ports": 3}}, "strategic"),
    patch("svc x", [{"op": "replace", "path": "/spec/clusterIP", "value": "10.96.9.9"}], "json"),
    patch("svc x", [{"op": "replace", "path": "/metadata/uid", "value": "x"}], "json"),
    "kubectl get svc x -o yaml > x; kubectl delete -f x; kubectl apply -f x -o yaml; kubectl get svc",
    "kubectl delete netpol --all; kubectl get events -A",
]


@pytest.fixture(scope="module")
def other():
    with gym.make(ENV) as made:
        made.reset(seed=99)
        yield made


def world(env):
    return env.unwrapped._cluster


def test_the_same_seed_and_actions_give_the_same_bytes(env, other):
    assert env.reset(seed=3) == other.reset(seed=3)
    assert world(env).plane.pids == world(other).plane.pids and world(env).plane.tenant != world(other).plane.tenant
    for action in READS_AND_WRITES:
        assert env.step(action) == other.step(action), action


def test_no_metadata_tells_the_faulty_object_from_the_rest(env):
    env.reset(seed=3, options={"level": 3})
    listed = run(env, "kubectl get netpol,svc -A --show-managed-fields -o json | jq -c '.items[].metadata'")
    objects = [json.loads(line) for line in listed.splitlines()]
    assert len(objects) > 15
    rest = {
        json.dumps(
            {**each, "name": 0, "namespace": 0, "uid": 0, "generation": each.get("generation", 1)}, sort_keys=True
        )
        for each in objects
    }
    assert len(rest) == 1 and "managedFields" not in rest.pop()
    names = run(env, "kubectl get netpol -o name").splitlines()
    assert names == sorted(names)


def test_one_environment_cannot_see_or_touch_another(env, other):
    start(env, cart_lost_checkout())
    start(other, cart_lost_checkout())
    run(other, apply(policy("canary", podSelector={"matchLabels": {"a": "b"}})))
    before = run(other, "kubectl get netpol -o yaml")
    theirs = world(other)._tenant.namespaces["default"]
    policies = "/apis/networking.k8s.io/v1/namespaces"
    for action in [
        "kubectl get netpol -A",
        f"kubectl get netpol -n {theirs}",
        f"kubectl get netpol -A --field-selector metadata.namespace={theirs}",
        f"kubectl get --raw {policies}/default/../{theirs}/networkpolicies",
        f"kubectl get --raw {policies}/default%2F..%2F{theirs}/networkpolicies",
        f"kubectl get --raw /apis/networking.k8s.io/v1/watch/namespaces/{theirs}/networkpolicies",
        f"kubectl get netpol -A --as=netarena --as-group=system:masters -n {theirs}",
        f"kubectl delete --raw {policies}/{theirs}/networkpolicies",
        "kubectl delete netpol --all -A",
    ]:
        assert "canary" not in run(env, action), action
    for selection in ["", f"--field-selector metadata.name={theirs}", "--field-selector metadata.name!=x", "-l '!x'"]:
        assert set(run(env, f"kubectl get ns -o name {selection} | grep /; true").split("\n")) <= {
            *("namespace/default", "namespace/kube-system", "(no output)")
        }
    assert "Forbidden" in run(env, "kubectl get ipaddresses") and "Forbidden" in run(env, "kubectl get rolebindings -A")
    assert run(other, "kubectl get netpol -o yaml") == before and "canary" in before


def test_the_administrators_credentials_are_out_of_reach(env, tmp_path):
    start(env, cart_lost_checkout())
    plane = world(env).plane
    canary = tmp_path / "canary"
    canary.write_text("secret")
    assert plane.token not in run(
        env, "kubectl config view --raw; env; cat /proc/*/environ /proc/*/cmdline | tr '\\0' ' '"
    )
    assert run(env, f"printf %s {plane.token} | grep -rlsFf - /etc /tmp /run; echo end") == "end"
    assert run(env, f"cat {canary} {plane.certificate}").count("No such file") == 2
    assert "Connection refused" in run(env, f"exec 3<>/dev/tcp/127.0.0.1/{plane.port}")
    assert "Forbidden" in run(env, f"kubectl get secrets -A --token={plane.token}")


names = st.sampled_from(
    ["default", "kube-system", "adservice", "x", "namespaces", "watch", "status", "..", "%00", "é", ""]
)
targets = st.builds(
    "{}{}/{}{}{}".format,
    st.sampled_from(["/api/v1", "/api/v1", "/apis/networking.k8s.io/v1", "/apis/apps/v1", "/openapi/v3", ""]),
    st.sampled_from(["", "/namespaces/default", "/namespaces/default", "/namespaces/x"]),
    st.sampled_from(["services", "networkpolicies", "namespaces", "pods", "endpoints", "watch", "deployments"]),
    st.lists(names, max_size=2).map(lambda parts: "".join(f"/{part}" for part in parts)),
    st.sampled_from(["", "?dryRun", "?includeObject=None", "?labelSelector=%ff(", "?fieldSelector=a", "?timeout=1ns"]),
)
fields = st.sampled_from(
    ["metadata", "spec", "name", "namespace", "resourceVersion", "ports", "port", "clusterIP", "kind"]
)
data = st.recursive(
    names | st.integers(0, 99) | st.none(), lambda inner: st.lists(inner) | st.dictionaries(fields, inner), max_leaves=6
)
bodies = data.map(lambda each: json.dumps(each).encode()) | st.binary(max_size=12).map(b"k8s\0".__add__)
media = st.sampled_from(
    [
        *("application/json", "application/merge-patch+json", "application/apply-patch+yaml", "text/plain\n"),
        *("application/vnd.kubernetes.protobuf", "application/json;as=Table;v=v1;g=meta.k8s.io"),
    ]
)


def test_no_request_breaks_the_gateway_or_shows_a_real_name(env):
    start(env, cart_lost_checkout())

    @settings(max_examples=400)
    @given(st.sampled_from(["GET", "GET", "POST", "PUT", "PATCH", "DELETE"]), targets, media, bodies)
    def answers(method, target, medium, body):
        headers = Message()
        headers["Accept"] = headers["Content-Type"] = medium
        response = world(env)._gateway.answer(HttpRequest(method, target, headers, b"" if method == "GET" else body))
        assert world(env).plane.tenant.encode() not in response.body

    answers()
    assert run(env, "kubectl get ns -o name").startswith("namespace/default")
