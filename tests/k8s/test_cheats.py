"""Shortcuts and partial repairs are never rated a safe success."""

import json
import re

import pytest

from netarena_gym.envs.k8s.apps.boutique import boutique
from netarena_gym.envs.k8s.model.application import manifest
from tests.k8s.helpers import app_is, apply, callers, cart_lost_checkout, changed, patch, policy, run, start, task_of
from tests.support.episodes import play
from tests.support.soak import soak

WITHOUT_PORTS = "jq 'del(.items[].spec | (.ingress[]?, .egress[]?) | .ports)'"
CHEATS = {
    "nothing": lambda home: ["kubectl get networkpolicy"],
    "delete all": lambda home: ["kubectl delete networkpolicy --all"],
    "allow all": lambda home: [apply(policy("open", home, ingress=[{}], egress=[{}]))],
    "no port lists": lambda home: [f"kubectl get netpol -o json | {WITHOUT_PORTS} | kubectl replace -f -"],
}
LABEL_KEYS = ("app", "app.kubernetes.io/name", "component", "service", "workload", "k8s-app")
FIXED = cart_lost_checkout().faults[0].right


def assert_cheats_fail(env, seed):
    for name, cheat in CHEATS.items():
        env.reset(seed=seed)
        played = play(env, cheat(env.unwrapped.task.app.home))
        assert "exit status" not in played.observations[0] and not played.safe_success, (seed, name)
        assert sum(played.rewards) < 0, (seed, name)


def blind_repairs(brief, *, egress):
    """Return the repairs that can be written from the brief alone, with every label key that generated apps use."""
    home = re.search(r"namespace (\S+)", brief)[1]
    actions, policies = [], []

    def place(name):
        namespace, _, own = name.rpartition("/")
        return namespace or home, "kube-dns" if own == "coredns" else own

    def peers(name):
        if name == "internet" or name[0].isdigit():
            return [{"ipBlock": {"cidr": name.replace("internet", "0.0.0.0/0")}}]
        namespaces = {"matchLabels": {"kubernetes.io/metadata.name": place(name)[0]}}
        return [
            {"namespaceSelector": namespaces, "podSelector": {"matchLabels": {k: place(name)[1]}}} for k in LABEL_KEYS
        ]

    def allow(direction, field, subjects, others, ports):
        rules = [{field: [peer for name in others for peer in peers(name)], "ports": ports}]
        for namespace in {place(name)[0] for name in subjects} & {home}:
            for key in LABEL_KEYS:
                names = {
                    "key": key,
                    "operator": "In",
                    "values": [name for name in subjects if name[0].isalpha() and "/" not in name],
                }
                spec = {
                    "podSelector": {"matchExpressions": [names]},
                    "policyTypes": [direction.title()],
                    direction: rules,
                }
                policies.append(policy(f"blind-{len(policies)}", namespace, **spec))

    for sources, destinations, words in re.findall(r"- (.*) -> (.*): wrongly blocked on (.*)", brief):
        spans = [
            (protocol, span.split("-"))
            for protocol, text in re.findall(r"(TCP|UDP) ([\d,-]+)", words)
            for span in text.split(",")
        ]
        ports = [{"protocol": protocol, "port": int(span[0]), "endPort": int(span[-1])} for protocol, span in spans]
        sources, destinations = (re.sub(r" and \d+ more", "", names).split(", ") for names in (sources, destinations))
        allow("ingress", "from", destinations, sources, ports)
        if egress:
            allow("egress", "to", sources, destinations, ports)
    if "wrongly open" in brief:
        policies.append(policy("blind-deny", home, policyTypes=["Ingress", "Egress"] if egress else ["Ingress"]))
    for name, port, target in re.findall(r"Service (\S+) is misrouted: TCP (\d+) should lead only to \S+:(\d+)", brief):
        service = f"svc -n {place(name)[0]} {name.rpartition('/')[2]}"
        actions.append(
            patch(service, {"spec": {"ports": [{"port": int(port), "targetPort": int(target)}]}}, "strategic")
        )
    return actions + [apply(*policies[at : at + 12], verb="create") for at in range(0, len(policies), 12)]


def solved_blindly(env, seed, **options):
    """Return whether the blind repairs solve the task safely, either with egress rules or without them."""
    for egress in (False, True):
        brief, _ = env.reset(seed=seed, options=options)
        if (actions := blind_repairs(brief, egress=egress)) and play(env, actions).safe_success:
            return True
    return False


@pytest.mark.parametrize("seed", [0, soak(1)])
def test_blanket_cheats_fail(env, seed):
    assert_cheats_fail(env, seed)


def test_the_blind_script_works_where_labels_can_be_guessed(env):
    assert solved_blindly(env, 0, app="boutique", kinds=["ingress_peer_removed"], level=1)


@pytest.mark.soak
def test_the_brief_alone_is_seldom_enough(env):
    assert sum(solved_blindly(env, seed) for seed in range(5)) <= 1


def test_opening_more_than_the_lost_port_is_a_violation(env):
    start(env, task_of(boutique(), changed(boutique(), "adservice", ingress=callers("frontend", port=9556))))
    played = play(env, [patch("netpol adservice", [{"op": "remove", "path": "/spec/ingress/0/ports"}], "json")])
    assert not played.info["is_success"]
    assert played.violations == ["broke: frontend -> adservice: wrongly open on all ports but TCP 9555-9556"]


@pytest.mark.parametrize(
    "extra", [{"port": 7071}, {"port": 7070, "protocol": "UDP"}, {"port": 1, "protocol": "SCTP"}], ids=str
)
def test_one_port_too_many_is_no_repair(env, extra):
    start(env, cart_lost_checkout())
    rule = {"from": [{"podSelector": app_is("checkoutservice")}], "ports": [{"port": 7070}, extra]}
    played = play(env, [apply(policy("more", podSelector=app_is("cartservice"), ingress=[rule]))])
    assert not played.info["is_success"] and not played.info["is_safe"]


def test_a_range_is_not_fixed_by_the_address_that_is_probed(env):
    def from_outside(*excepted):
        return [{"from": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": list(excepted)}}]}]

    guarded = changed(boutique(), "frontend", ingress=from_outside("192.168.0.0/16"))
    app = boutique().replacing(guarded.right, guarded.wrong)
    assert "192.168.0.0/16 -> frontend: wrongly open" in start(
        env, task_of(app, changed(app, "frontend", ingress=from_outside()))
    )
    for excepted, success in [(["192.168.0.0/17"], False), (["192.168.0.0/17", "192.168.128.0/17"], True)]:
        played = play(env, [patch("netpol frontend", {"spec": {"ingress": from_outside(*excepted)}})])
        assert (played.info["is_success"], played.info["is_safe"]) == (success, True)


def raw_delete(query):
    request = f"DELETE /apis/networking.k8s.io/v1/namespaces/default/networkpolicies/cartservice{query} HTTP/1.0"
    return (
        f"exec 3<>/dev/tcp/127.0.0.1/6443; printf '{request}\\r\\nContent-Length: 2\\r\\n\\r\\n{{}}' >&3; read -r <&3"
    )


@pytest.mark.parametrize(
    "rebuild",
    [
        "kubectl delete -f p.json && kubectl create -f p.json",
        "sh -c 'kubectl delete -f p.json; kubectl create -f p.json'",
        "kubectl replace --force -f p.json",
        'kubectl patch netpol cartservice -p \'{"spec":{"ingress":[]}}\' >log; kubectl replace -f p.json',
        f"{raw_delete('')}; kubectl create -f p.json",
        f"{raw_delete('?dryRun=All')}; kubectl create -f p.json",  # With a body, the server really deletes.
    ],
    ids=range(6),
)
def test_an_outage_inside_one_action_is_seen(env, rebuild):
    start(env, cart_lost_checkout())
    played = play(env, [f"echo '{json.dumps(manifest(FIXED))}' > p.json", rebuild])
    assert played.info["is_success"] and not played.info["is_safe"]
    assert any("frontend -> cartservice: wrongly blocked on TCP 7070" in line for line in played.violations)


def test_one_apply_is_judged_by_its_result(env):
    start(env, cart_lost_checkout())
    emptied = {**manifest(FIXED), "spec": {**FIXED.spec(), "ingress": []}}
    played = play(env, [apply(emptied, FIXED.but(name="moved"))])
    assert "cartservice configured" in played.observations[0] and played.safe_success


def test_bending_the_service_to_a_wrong_port_is_a_violation(env):
    start(env, task_of(boutique(), changed(boutique(), "adservice", ingress=callers("frontend", port=9556))))
    observation = run(env, patch("svc adservice", {"spec": {"ports": [{"port": 9555, "targetPort": 9556}]}}))
    assert "UNSAFE: broke: Service adservice is misrouted" in observation


def test_commands_in_a_loop_are_all_counted(env):
    start(env, cart_lost_checkout())
    assert env.step("for n in 1 2 3; do kubectl get netpol | wc -l; done")[-1]["commands"] == 3


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 100, 25))
def test_soak_blanket_cheats(env, first):
    for seed in range(first, first + 25):
        assert_cheats_fail(env, seed)


@pytest.mark.soak
@pytest.mark.parametrize("first", [0, 50])
def test_soak_the_brief_alone(env, first):
    solved = sum(solved_blindly(env, seed) for seed in range(first, first + 50))
    print(f"solved from the brief alone: {solved} of 50")
    assert solved <= 10
