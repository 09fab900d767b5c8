"""The exact evaluator, and real packets through nftables, agree on any policies."""

import contextlib
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym import EmulatorError
from netarena_gym.envs.k8s.cluster.programs import find_programs
from netarena_gym.envs.k8s.cluster.terminal import Terminal
from netarena_gym.envs.k8s.dataplane.traffic import ConnectionAttempt
from netarena_gym.envs.k8s.dataplane.verifier import ConnectivityVerifier, Trial, pod_addresses
from netarena_gym.envs.k8s.model.application import Application, Service
from netarena_gym.envs.k8s.model.outside import named_ranges, outside_ranges
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.ports import ALL_PORTS, NO_PORTS, PROTOCOLS, Ports
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.world import CLUSTER_SERVICE


def workload(namespace, name, tier, **ports):
    declared = [{"name": n, "containerPort": p, "protocol": "UDP" if n == "stats" else "TCP"} for n, p in ports.items()]
    return {
        "namespace": namespace,
        "name": name,
        "labels": {"app": name, **({"tier": tier} if tier else {})},
        "ports": declared,
    }


APP = Application.model_validate(
    {
        "namespaces": [{"name": "one", "labels": {"tier": "x"}}, {"name": "two", "labels": {"app": "a"}}],
        "workloads": [
            workload("one", "a", "x", web=80, stats=81),
            workload("one", "b", "x", web=82),
            workload("one", "c", None),
            workload("two", "a", "y", web=81, stats=80),
        ],
    }
)
INVENTORY = Inventory(APP)
PORTS = range(80, 84)

values = st.sampled_from("abxy")
keys = st.sampled_from(["app", "tier"])
expressions = st.fixed_dictionaries(
    {"key": keys, "operator": st.sampled_from(["In", "NotIn"]), "values": st.lists(values, min_size=1, max_size=2)}
) | st.fixed_dictionaries({"key": keys, "operator": st.sampled_from(["Exists", "DoesNotExist"])})
selectors = st.sampled_from(
    [{}, {"matchLabels": {"app": "a"}}, {"matchLabels": {"tier": "x"}}]
) | st.fixed_dictionaries({"matchExpressions": st.lists(expressions, min_size=1, max_size=2)})
holes = st.lists(st.sampled_from(["192.0.2.0/25", "192.0.2.64/26", "192.0.2.128/25", "192.0.2.7/32"]), max_size=3)
blocks = st.fixed_dictionaries({"cidr": st.sampled_from(["0.0.0.0/0", "192.0.2.9/24"]), "except": holes}) | st.builds(
    dict, cidr=st.sampled_from(["10.0.0.0/8", "10.244.1.10/32", "192.0.2.64/26", "2001:db8::/32"])
)
peers = st.one_of(
    st.builds(dict, podSelector=selectors),
    st.builds(dict, namespaceSelector=selectors, podSelector=st.none() | selectors),
    st.builds(dict, ipBlock=blocks),
)
protocols = st.sampled_from([None, *PROTOCOLS])
policy_ports = st.builds(dict, protocol=protocols, port=st.sampled_from([None, "web", "stats", *PORTS])) | st.builds(
    dict, protocol=protocols, port=st.sampled_from([80, 81]), endPort=st.sampled_from([81, 82, 65535])
)


def rules(field):
    return st.lists(
        st.fixed_dictionaries({field: st.lists(peers, max_size=3), "ports": st.lists(policy_ports, max_size=3)}),
        max_size=2,
    )


specs = st.builds(
    dict,
    podSelector=selectors,
    policyTypes=st.lists(st.sampled_from(["Ingress", "Egress"]), unique=True),
    ingress=rules("from"),
    egress=rules("to"),
)
policy_sets = st.lists(st.tuples(st.sampled_from(["one", "one", "two"]), specs), min_size=1, max_size=4).map(
    lambda drawn: [NetworkPolicy.read(namespace, f"p{index}", spec) for index, (namespace, spec) in enumerate(drawn)]
)
services = st.builds(
    lambda selector, protocol, target: Service.read(
        "one", "s", {"selector": selector, "ports": [{"port": 443, "protocol": protocol, "targetPort": target}]}
    ),
    st.sampled_from([{"app": "a"}, {"tier": "x"}, {"app": "nobody"}]),
    st.sampled_from(["TCP", "UDP"]),
    st.sampled_from(["web", "stats", 80, 83]),
)


@pytest.fixture(scope="module")
def verifier():
    with contextlib.closing(Terminal(CLUSTER_SERVICE, find_programs()["kubectl"])) as terminal:
        yield ConnectivityVerifier(terminal.worker, INVENTORY, "seed")


def assert_packets_agree(verifier, policies, service):
    outside = outside_ranges(named_ranges(policies))
    flows = INVENTORY.allowed(policies, outside)
    verifier.confirm(policies, {"10.96.0.10": service}, outside, flows)
    addresses = pod_addresses(INVENTORY) | {each.name: str(each.address) for each in outside}
    verifier.run(
        [
            Trial(
                ConnectionAttempt(addresses[source], addresses[destination], protocol, port),
                (addresses[destination], protocol, port),
                flows.get((source, destination), NO_PORTS).has(protocol, port),
            )
            for source, destination in itertools.permutations(addresses, 2)
            if {source, destination} & INVENTORY.workloads.keys()
            for protocol, port in itertools.product(["TCP", "UDP"], [79, *PORTS])
        ]
    )


@settings(max_examples=60)
@given(policy_sets, services)
def test_evaluator_and_packets_agree(verifier, policies, service):
    assert_packets_agree(verifier, policies, service)


@pytest.mark.soak
@settings(max_examples=2000)
@given(policy_sets, services)
def test_soak_evaluator_and_packets_agree(verifier, policies, service):
    assert_packets_agree(verifier, policies, service)


@pytest.mark.parametrize("claimed", [ALL_PORTS, NO_PORTS], ids=["open", "closed"])
def test_packets_refute_a_wrong_claim(verifier, claimed):
    rules = [] if claimed else [{}]
    policies = [NetworkPolicy.read("one", "p", {"ingress": rules})]
    flows = INVENTORY.allowed(policies) | {("one/a", "one/b"): claimed}
    with pytest.raises(EmulatorError, match="packets contradict"):
        verifier.confirm(policies, {}, (), flows)


spans = st.lists(st.tuples(st.sampled_from(PROTOCOLS), st.integers(1, 12), st.integers(0, 4)), max_size=5)


@given(spans, spans)
def test_port_sets_behave_like_sets(one, other):
    def build(drawn):
        ports = NO_PORTS
        for protocol, first, more in drawn:
            ports |= Ports.of(protocol, first, first + more)
        return ports, {(protocol, first + step) for protocol, first, more in drawn for step in range(more + 1)}

    def members(ports):
        assert list(ports.edges) == sorted(set(ports.edges))  # So equal sets are equal values.
        return {(protocol, port) for protocol, first, last in ports.ranges() for port in range(first, last + 1)}

    (a, set_a), (b, set_b) = build(one), build(other)
    assert list(map(members, [a | b, a & b, a - b, a ^ b])) == [
        set_a | set_b,
        set_a & set_b,
        set_a - set_b,
        set_a ^ set_b,
    ]
    assert all(a.has(*member) == (member in set_a) for member in set_a | set_b)
