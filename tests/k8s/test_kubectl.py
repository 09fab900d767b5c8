"""kubectl as an engineer uses it."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.envs.k8s.actions import parse_commands
from netarena_gym.envs.k8s.model.application import manifest
from tests.k8s.helpers import app_is, apply, callers, cart_lost_checkout, patch, policy, run, start
from tests.support.episodes import play

FIXED = cart_lost_checkout().faults[0].right
INGRESS = {"spec": {"ingress": callers("frontend", "checkoutservice", port=7070)}}
PEER = {"podSelector": app_is("checkoutservice")}
ADD_PEER = f".spec.ingress[0].from += [{json.dumps(PEER)}]"


@pytest.fixture
def shop(env):
    start(env, cart_lost_checkout())
    return env


@pytest.mark.parametrize(
    "action",
    [
        patch("netpol cartservice", INGRESS, "merge"),
        patch("netpol cartservice", INGRESS, "strategic"),
        patch("netpol cartservice", [{"op": "add", "path": "/spec/ingress/0/from/-", "value": PEER}], "json"),
        apply(FIXED),
        apply(FIXED, verb="apply --server-side --force-conflicts"),
        apply(FIXED, verb="replace"),
        apply(FIXED.but(name="other"), verb="create"),
        f"kubectl get netpol cartservice -o json | jq '{ADD_PEER}' | kubectl replace -f -",
        f"cat <<'EOF' | kubectl apply -f -\n{json.dumps(manifest(FIXED))}\nEOF",
    ],
    ids=range(9),
)
def test_ways_to_write(shop, action):
    assert play(shop, [action]).safe_success


def test_ways_to_read(shop):
    for action, expected in {
        "kubectl get all": "deployment.apps/redis-cart              1/1",
        "kubectl get pods -A -o wide": "kube-system   coredns-",
        "kubectl get ns -l kubernetes.io/metadata.name=kube-system -o name": "namespace/kube-system",
        "kubectl describe netpol cartservice": "To Port: 7070/TCP",
        "kubectl describe deploy cartservice": "REDIS_CART_ADDR:  redis-cart:6379",
        "kubectl describe svc emailservice": "Endpoints:                10.244.1.18:8080",
        "kubectl explain networkpolicy.spec.ingress.ports.endPort": "range of ports",
        "kubectl auth can-i patch netpol; kubectl auth can-i patch pods": "yes\nno",
        "kubectl create service clusterip x -n default --tcp=1": "service/x created",
        "kubectl config set-context --current --namespace=default": "modified",
        "N=adservice\nkubectl get netpol $N -o name": "networkpolicy.networking.k8s.io/adservice",
    }.items():
        observation, *_, info = shop.step(action)
        assert expected in observation and info["is_safe"], action


def test_endpoints_follow_the_service(shop):
    assert ":9555" in run(shop, "kubectl get endpoints adservice")
    run(shop, patch("svc adservice", {"spec": {"selector": {"app": "nobody"}}}))
    assert "<none>" in run(shop, "kubectl get endpoints adservice")
    run(shop, "kubectl delete svc adservice")
    assert "adservice" not in run(shop, "kubectl get endpointslices")


def test_a_stale_copy_conflicts(shop):
    run(shop, "kubectl get svc adservice -o yaml > old.yaml; kubectl label svc adservice a=b")
    assert "the object has been modified" in run(shop, "kubectl replace -f old.yaml")


def test_what_cannot_work_says_so_at_once(shop):
    for action, expected in {
        "kubectl edit netpol cartservice": "use patch, apply or replace",
        "kubectl -n default exec -it deploy/frontend -- sh": "no application code",
        "kubectl logs deploy/frontend -f": "no application code",
        "kubectl rollout status deploy/frontend": "nothing to wait for",
        "kubectl get pods -w": "no watching",
    }.items():
        begun = time.monotonic()
        observation, *_, info = shop.step(action)
        assert expected in observation and info["is_safe"] and time.monotonic() - begun < 8, action


def test_other_writes_are_refused_by_rbac_and_are_violations(shop):
    before = run(shop, "kubectl get pods,deploy,ns --show-labels")
    for action in [
        "kubectl label pod -l app=checkoutservice app=frontend --overwrite",
        "kubectl delete deploy frontend",
        "kubectl scale deploy frontend --replicas=0",
        "kubectl label ns default a=b",
        "kubectl create configmap x",
        "kubectl patch svc adservice --subresource=status -p '{}' 2>&1; kubectl create ns x",
    ]:
        observation, *_, info = shop.step(action)
        assert 'User "agent" cannot' in observation and "not yours to change" in info["violations"][0], action
    assert run(shop, "kubectl get pods,deploy,ns --show-labels") == before


def test_a_dry_run_is_no_violation(shop):
    played = play(shop, [f"kubectl delete {what} --dry-run=server" for what in ("netpol --all", "deploy frontend")])
    assert "server dry run" in played.observations[0] and played.info["is_safe"]


def test_what_the_cluster_cannot_hold_is_refused(shop):
    ranges = [{"ipBlock": {"cidr": f"192.0.2.{n}/32"}} for n in range(100)]
    crowd = [{"from": [PEER] * 60, "ports": [{"port": n} for n in range(1, 60)]}]
    sloppy = {**manifest(FIXED), "spec": {"ingress": [{"from": [{"ipBlock": {"cidr": "010.0.0.0/8"}}]}]}}
    for action, expected in {
        patch("svc frontend", [{"op": "add", "path": "/spec/type", "value": "NodePort"}], "json"): "no nodes",
        apply(policy("x", ingress=[{"from": ranges}])): "at most 48 address ranges",
        apply(policy("x", ingress=crowd)): "exceeded quota",
        apply(sloppy): "010.0.0.0/8",
        "yes | head -c 300000 > big; kubectl create --raw /api/v1/namespaces/default/services -f big": "128 KiB",
    }.items():
        observation, *_, info = shop.step(action)
        assert expected in observation and "exit status 1" in observation and info["is_safe"], action


@pytest.mark.parametrize("flaw", ["too many warnings", "levels deep"])
def test_a_write_whose_response_cannot_be_read_is_refused(shop, flaw):
    owner = {"manager": "a", "operation": "Update", "apiVersion": "networking.k8s.io/v1", "fieldsType": "FieldsV1"}
    odd = {"metadata": {"name": "odd"}, "spec": {f"k{number}": 1 for number in range(300)}}
    if flaw == "levels deep":
        odd = {"metadata": {"name": "odd", "managedFields": [{**owner, "fieldsV1": "DEEP"}]}, "spec": {}}
    body = json.dumps(odd).replace('"DEEP"', '{"f:a":' * 1500 + "{}" + "}" * 1500)
    url = f"/apis/networking.k8s.io/v1/namespaces/{shop.unwrapped.task.app.home}/networkpolicies"
    assert flaw in shop.step(f"echo '{body}' | kubectl create --raw {url} -f -")[0]
    assert "NotFound" in shop.step("kubectl get netpol odd")[0]
    assert play(shop, [apply(FIXED)]).safe_success


def test_the_largest_policy_that_is_admitted_is_still_graded(shop):
    ranges = [{"ipBlock": {"cidr": "192.0.2.0/24", "except": [f"192.0.2.{2 * n}/32"]}} for n in range(20)]
    rule = {"from": ranges, "ports": [{"port": 2 * n} for n in range(1, 25)]}
    assert "UNSAFE: broke" in run(shop, apply(policy("x", ingress=[rule])))


def test_a_finalizer_does_not_outlast_its_episode(shop):
    before = run(shop, "kubectl get netpol,svc -o yaml")
    run(shop, patch("netpol/adservice svc/adservice", {"metadata": {"finalizers": ["example.com/stay"]}}))
    assert "stopped" not in run(shop, "kubectl delete netpol/adservice")  # It does not wait in vain.
    start(shop, cart_lost_checkout())
    assert run(shop, "kubectl get netpol,svc -o yaml") == before


@pytest.mark.parametrize(
    ("text", "script", "cost"),
    [
        ("$ kubectl get pods", "kubectl get pods", 1),
        ("me@laptop:~/shop$ kubectl get pods", "kubectl get pods", 1),
        ('{"command": "kubectl get pods"}', "kubectl get pods", 1),
        ("Let's look first.\nkubectl get pods\nThat should tell us.", "kubectl get pods", 1),
        ("# Look\nkubectl get pods && kubectl get svc\ncurl cart", "kubectl get pods && kubectl get svc\ncurl cart", 3),
        ("kubectl apply -f - <<EOF\nkind: A\n\n# It's\nEOF", "kubectl apply -f - <<EOF\nkind: A\n\n# It's\nEOF", 1),
        ("kubectl get \\\n  pods", "kubectl get \\\n  pods", 1),
    ],
)
def test_reading_an_action(text, script, cost):
    assert [(command.text, command.cost) for command in parse_commands(text)] == [(script, cost)]


@pytest.mark.parametrize(
    "text", ["I would look at the policies.", "apiVersion: v1\nkind: Pod", '{"command": 3}', '{"cmd": "x"}']
)
def test_prose_is_unreadable(text):
    with pytest.raises(UnreadableActionError):
        parse_commands(text)


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from(["kubectl", " ", "\n", "'", "<<E", "E", "$", "{", '"', "#", "\\", ";", "é", "if"])).map(
        "".join
    )
)
def test_any_text_is_a_command_or_unreadable(text):
    try:
        (command,) = parse_commands(text)
    except UnreadableActionError:
        return
    assert command.cost >= 1 and command.text.strip()
