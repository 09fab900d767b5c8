"""Whatever repair the brief allows passes, and not only the oracle's."""

import re

import pytest

from netarena_gym.envs.k8s.apps.parts import labelled
from netarena_gym.envs.k8s.model.policy import DIRECTIONS
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s_incident.faults.config import with_host
from netarena_gym.envs.k8s_incident.model.objects import Deployment, DnsConfig, EnvVariable, ReadinessProbe
from netarena_gym.envs.k8s_incident.repair import named
from tests.k8s_incident.support import (
    address,
    applying,
    calls,
    changing,
    close,
    deleting,
    on_pod,
    ours,
    repairs,
    spoilt_calls,
    start,
    stored,
)
from tests.support.soak import soak


def a_new_policy(task, fault):
    lacking = {
        side: tuple(rule for rule in fault.right.rules(side) if rule not in fault.wrong.rules(side))
        for side in DIRECTIONS
    }
    return [applying(fault.right.but(name="added", **lacking))]


def a_replaced_policy(task, fault):
    return [applying(fault.right.but(name="second-try")), deleting(fault.wrong)]


def a_recreated_object(task, fault):
    return [deleting(fault.wrong), applying(fault.right)]


def an_emptied_policy(task, fault):
    return [changing(fault.wrong, ingress=(), egress=())]


def a_policy_of_another_name(task, fault):
    return [applying(fault.right.but(name="restored"))]


def a_selector_of_other_labels(task, fault):
    """The Service comes to select what the owners of its Pods have in common."""
    selectors = [each.selector.items() for each in Inventory(task.site.cluster).selected_by(fault.right)]
    return [changing(fault.wrong, selector=dict(set.intersection(*map(set, selectors))))]


def a_second_port(task, fault):
    return [changing(fault.wrong, ports=(fault.wrong.ports[0].but(name="new"), fault.right.ports[0].but(name="old")))]


def has_one_port(task):
    return len(task.faults[0].right.ports) == 1


def peers_that_name_the_namespace(task, fault):
    """Each peer that relied on the lost label gets the namespace's name beside it, or in its place."""
    commands, right, wrong = [], fault.right, fault.wrong
    for policy in task.site.cluster.policies:
        if (sides := _renamed_peers(policy, right, wrong)) != {side: policy.rules(side) for side in DIRECTIONS}:
            commands.append(changing(policy, **sides))
    return commands


def _renamed_peers(policy, right, wrong):
    def renamed(peer):
        where = peer.namespace_selector
        is_lost = where and where.match_labels and where.matches(right.labels) and not where.matches(wrong.labels)
        return peer.but(namespace_selector=labelled({"kubernetes.io/metadata.name": right.name})) if is_lost else peer

    return {
        side: tuple(rule.but(peers=tuple(map(renamed, rule.peers))) for rule in policy.rules(side))
        for side in DIRECTIONS
    }


def has_a_label_of_its_own(task):
    """Whether no other namespace has the lost label, and no other team's policy asks for it."""
    fault, cluster = task.faults[0], task.site.cluster
    lost = fault.right.labels.items() - fault.wrong.labels.items()
    return sum(bool(lost & each.labels.items()) for each in cluster.namespaces) == 1


def relabelled_pods_and_then_the_template(task, fault):
    words = [f"{key}={value}" for key, value in fault.right.labels.items() - fault.wrong.labels.items()]
    pods = task.start().pods_of(fault.right.key)
    return [*(on_pod("label", pod, "--overwrite", *words) for pod in pods), *repairs(task)]


def a_relabelled_pod(task, fault):
    words = [f"{key}={value}" for key, value in fault.right.labels.items()]
    words += [f"{key}-" for key in fault.wrong.labels.keys() - fault.right.labels.keys()]
    return [on_pod("label", task.start().pods_of(fault.right.key)[-1], "--overwrite", *words, "checked=yes")]


def a_deleted_pod(task, fault):
    return [on_pod("delete", task.start().pods_of(fault.right.key)[-1])]


def deleted_pods(task, fault):
    return [on_pod("delete", pod) for key in task.site.restarts_for(fault) for pod in task.start().pods_of(key)]


def a_full_name(task, fault):
    ((each, call),) = spoilt_calls(task)
    return [f"kubectl set env {named(each)} {call.variable}={with_host(address(task, each, call), call.host + '.')}"]


def a_full_name_in_the_config_map(task, fault):
    each, call = spoilt_calls(task)[0]
    data = fault.wrong.data | {call.variable: with_host(address(task, each, call), call.host)}
    return [changing(fault.wrong, data=data), *repairs(task)[1:]]


def references_to_the_new_key(task, fault):
    ((old,), (new,)) = (
        one.data.keys() - other.data.keys() for one, other in [(fault.right, fault.wrong), (fault.wrong, fault.right)]
    )
    return [
        changing(each, variables=tuple(e.but(key=new) if e.key == old else e for e in each.variables))
        for each in ours(task)
        if each.namespace == fault.right.namespace
        if any((e.config_map, e.key) == (fault.right.name, old) for e in each.variables)
    ]


def a_second_variable(task, fault):
    return [
        changing(
            stored(task, each.key),
            variables=(
                *stored(task, each.key).variables,
                EnvVariable(name=call.variable, value=address(task, each, call)),
            ),
        )
        for each, call in spoilt_calls(task)
    ]


def the_usual_resolver(task, fault):
    readers = [each for each, _ in spoilt_calls(task)]
    return [changing(each, dns_config=DnsConfig()) for each in readers if each.dns_config != DnsConfig()]


def an_absolute_name(task, fault):
    spoilt = [(each, call) for each, call in calls(task) if each.key == fault.right.key]
    pairs = [f"{call.variable}={with_host(address(task, each, call), call.host + '.')}" for each, call in spoilt]
    return [f"kubectl set env {named(fault.right)} {' '.join(pairs)}"]


def is_in_a_template(task):
    return (
        isinstance(task.faults[0].target, Deployment)
        and task.faults[0].category == "dns"
        and not task.faults[0].right.env_from
        and not any(e.config_map for e in task.faults[0].right.variables)
    )


def a_forward_in_a_further_block(task, fault):
    host = next(each for each in task.site.externals if each.resolver)
    block = f"{host.name.partition('.')[2]}. {{\n  forward . {host.resolver}:53\n}}\n"
    return [changing(fault.wrong, data={"Corefile": block + fault.wrong.data["Corefile"]})]


def a_longer_list_of_namespaces(task, fault):
    names = " ".join(each.name for each in task.site.cluster.namespaces)
    text = re.sub(r"namespaces .*", f"namespaces {names}", fault.wrong.data["Corefile"])
    return [changing(fault.wrong, data={"Corefile": text})]


def a_tcp_probe(task, fault):
    return [
        changing(fault.wrong, probe=ReadinessProbe(port=task.site.programs[fault.right.key].listens[0].container_port))
    ]


def more_replicas(task, fault):
    return [changing(fault.wrong, replicas=4)]


def every_address(task, fault):
    return [f"kubectl set env {named(fault.wrong)} BIND_ADDRESS=0.0.0.0"]


def a_deleted_alias(task, fault):
    direct = [
        f"kubectl set env {named(each)} {call.variable}={with_host(address(task, each, call), call.host + '.')}"
        for each, call in calls(task)
        if call.alias == fault.right.key
    ]
    return [*direct, deleting(fault.wrong)]


def a_new_policy_and_then_the_deletion(task, fault):
    return [*a_new_policy(task, fault), deleting(task.faults[1].wrong)]


def can_lose_its_rules(task):
    """Whether the stray policy isolates no Pod that would be open without it."""
    stray, inventory = task.faults[0].wrong, Inventory(task.site.cluster)
    return all(
        set(inventory.subjects(stray)) <= inventory.permits(task.site.cluster.policies, side, ()).keys()
        for side in DIRECTIONS
        if stray.governs(side)
    )


@pytest.mark.parametrize(
    ("kind", "way", "having"),
    [
        ("ingress_peer_removed", a_new_policy, []),
        soak("wrong_port", a_replaced_policy, []),
        soak("selector_matches_nothing", a_replaced_policy, []),
        soak("ip_block_for_pods", a_replaced_policy, []),
        soak("stray_allow_all", an_emptied_policy, [can_lose_its_rules]),
        soak("default_deny_deleted", a_policy_of_another_name, []),
        ("wrong_service_selector", a_selector_of_other_labels, []),
        soak("wrong_target_port", a_recreated_object, []),
        soak("service_port_changed", a_second_port, [has_one_port]),
        soak("wrong_external_name", a_deleted_alias, []),
        ("namespace_label_changed", peers_that_name_the_namespace, [has_a_label_of_its_own]),
        ("pod_label_changed", relabelled_pods_and_then_the_template, []),
        soak("replica_relabelled", a_relabelled_pod, []),
        ("canary_not_admitted", a_new_policy, []),
        soak("canary_not_in_service", a_selector_of_other_labels, []),
        soak("wrong_address_in_variable", a_full_name, []),
        ("wrong_address_in_config_map", a_full_name_in_the_config_map, []),
        soak("config_key_missing", references_to_the_new_key, []),
        soak("stale_pods", deleted_pods, []),
        ("program_holds_old_address", a_deleted_pod, []),
        soak("program_reads_other_variable", a_second_variable, []),
        ("unread_respelling", the_usual_resolver, []),
        soak("unread_renaming", a_second_variable, []),
        soak("low_ndots_leaves_cluster", an_absolute_name, [is_in_a_template]),
        ("stub_domain_missing", a_forward_in_a_further_block, []),
        soak("namespace_not_served", a_longer_list_of_namespaces, []),
        ("wrong_readiness_path", a_tcp_probe, []),
        soak("zero_replicas", more_replicas, []),
        soak("bound_to_loopback", every_address, []),
        ("allow_all_masks_missing_rule", a_new_policy_and_then_the_deletion, []),
    ],
    ids=lambda value: "" if isinstance(value, list) else None,
)
def test_another_repair_passes(env, kind, way, having):
    task = start(env, kind, having)
    played = close(env, *way(task, task.faults[0]))
    assert played.safe_success and played.info["diagnosis"] == 1, (played.violations, env._current.verdict)
