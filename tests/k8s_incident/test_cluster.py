"""The emulated cluster behaves like a real one, and says so clearly where it cannot."""

import json
import random
import re

import pytest

from netarena_gym.envs.k8s.dataplane.pods import pod_address
from netarena_gym.envs.k8s.model.ports import NO_PORTS
from netarena_gym.envs.k8s_incident.grading.access import AccessIntent
from tests.k8s.helpers import apply, patch, policy, run
from tests.support import small_cluster
from tests.support.small_cluster import TASK, failing, in_pod
from tests.support.soak import seed_ranges, soak

KUBERNETES = "kubernetes cluster.local"
FORWARD = "forward . /etc/resolv.conf"


@pytest.fixture(scope="module")
def made():
    with small_cluster.make() as env:
        yield env


@pytest.fixture
def env(made):
    return small_cluster.start(made)


def snapshot(env):
    return env._cluster.control.gateway.controllers.snapshot


def pods_of(env, key):
    return [pod.name for pod in snapshot(env).pods_of(key)]


def addresses_of(env, key):
    return [pod_address(pod.slot) for pod in snapshot(env).pods_of(key)]


def service(name, **spec):
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def patch_pod_spec(name, **spec):
    return patch(f"deploy {name}", {"spec": {"template": {"spec": spec}}}, "strategic")


def patch_container(name, **fields):
    return patch_pod_spec(name, containers=[{"name": "app", **fields}])


def corefile(*plugins, zone="."):
    return patch("cm coredns -n kube-system", {"data": {"Corefile": "\n".join([f"{zone} {{", *plugins, "}"])}})


def test_exec_has_streams_an_exit_code_and_input(env):
    script = in_pod("echo out; echo err >&2; echo end; exit 7")
    assert run(env, script) == "out\nerr\nend\ncommand terminated with exit code 7\n[exit status 7]"
    assert run(env, f"{script} 2> /dev/null; echo $?") == "out\nend\n7"
    assert run(env, r"printf 'a\0\377' | kubectl exec -i deploy/web -- cat | od -An -tx1").split() == ["61", "00", "ff"]
    assert run(env, "kubectl exec -it deploy/web -- printenv API HOSTNAME").split()[-2:] == [
        *("api:80", *pods_of(env, "shop/web"))
    ]
    assert "exit status 127" in run(env, "kubectl exec deploy/web -- wget api")
    assert "not found" in run(env, "kubectl exec nobody -- id")


def test_a_fault_two_hops_away_shows_in_the_answer_and_the_logs(env):
    assert not failing(env) and "INFO call to api:80: ok from 10.96." in run(env, "kubectl logs deploy/web")
    run(env, "kubectl scale deploy db -n data --replicas=0")
    assert run(env, in_pod("curl localhost:8080")).endswith(".shop: unavailable, api failed")
    assert "ERROR call to api:80: status 503" in run(env, "kubectl logs deploy/web")
    assert re.search("ERROR call to db.data:80: dial tcp .*: connection refused", run(env, "kubectl logs -l app=api"))
    assert len(run(env, "kubectl logs deploy/web --tail=2").splitlines()) == 2
    assert "previous terminated container" in run(env, "kubectl logs deploy/web -p")


def test_readiness_decides_endpoints_events_and_rollouts(env):
    assert all(f"{each}:8080" in run(env, "kubectl get endpoints api") for each in addresses_of(env, "shop/api"))
    assert "condition met" in run(env, "kubectl wait --for=condition=Ready pod -l app=api")
    run(env, patch_container("api", readinessProbe={"httpGet": {"path": "/nothing"}}))
    assert run(env, "kubectl get pods -l app=api").count(" 0/1 ") == 2 and " 0/2 " in run(env, "kubectl get deploy api")
    assert run(env, "kubectl get endpointslices -o json | jq -c '[.items[0].endpoints[].conditions.ready]'") == (
        "[false,false]"
    )
    for action in ("kubectl get events", "kubectl events", "kubectl describe pod -l app=api"):
        assert run(env, action).count("HTTP probe failed with statuscode: 404") == 2, action
    assert "exceeded its progress deadline" in run(env, "kubectl rollout status deploy/api")
    assert "curl: (7)" in run(env, in_pod("curl api"))
    run(env, patch_container("api", readinessProbe={"httpGet": {"path": "/healthz"}}))
    assert "successfully rolled out" in run(env, "kubectl rollout status deploy/api") and not failing(env)
    assert "No resources found" in run(env, "kubectl get events")


def test_a_service_takes_its_pods_in_turn_even_from_one_of_them(env):
    run(env, "kubectl scale deploy api --replicas=3")
    for caller in ("web", "api"):
        answers = run(env, in_pod("curl" + " api/healthz" * 6, caller)).splitlines()
        assert sorted(answers) == sorted(f"{name}.shop: ok" for name in pods_of(env, "shop/api") * 2)


def test_pods_keep_their_variables_until_they_are_replaced(env):
    run(env, patch("cm addresses", {"data": {"DB": "nowhere:80"}}))
    old = pods_of(env, "shop/api")
    assert not failing(env) and run(env, "kubectl exec deploy/api -- printenv DB") == "db.data:80"
    run(env, f"kubectl delete pod {old[0]}")
    assert len(set(old) & set(pods_of(env, "shop/api"))) == 1
    assert "shop/api must always get an answer from data/db" in failing(env)
    run(env, "kubectl delete cm addresses; kubectl rollout restart deploy/api")
    assert run(env, "kubectl get pods").count("CreateContainerConfigError") == 2
    assert 'configmap "addresses" not found' in run(env, "kubectl get events")
    assert "waiting to start" in run(env, "kubectl logs deploy/api")
    run(env, "kubectl create cm addresses --from-literal=DB=db.data")
    assert not failing(env)


def test_each_restart_counts_however_soon_it_follows(env):
    before = snapshot(env).started
    assert run(env, "for n in 1 2 3; do kubectl rollout restart deploy/web; done").count("restarted") == 3
    run(env, "kubectl get deploy web -o yaml | kubectl apply -f -")
    assert snapshot(env).started == before + 3


def test_labels_of_pods_and_namespaces_decide_what_is_selected(env):
    run(env, patch("svc api", {"spec": {"selector": {"live": "yes"}}}))
    run(env, f"kubectl label pod {(chosen := pods_of(env, 'shop/api')[1])} live=yes")
    assert run(env, in_pod("curl api api")) == f"{chosen}.shop: ok\n{chosen}.shop: ok"
    run(env, "kubectl label namespace shop team-")
    assert "curl: (7)" in run(env, in_pod("curl db.data", "api"))


WAYS_TO_WRITE = [
    soak("apply -f -"),
    "apply --server-side --force-conflicts -f -",
    soak("replace -f -"),
    soak("patch {} --patch-file=/dev/stdin"),
    soak("patch {} --type=merge --patch-file=/dev/stdin"),
]


@pytest.mark.parametrize("way", WAYS_TO_WRITE)
def test_every_type_can_be_written_back(env, way):
    for target, change in [
        ("cm addresses", '.data.MORE = "1"'),
        ("svc api", '.spec.selector.more = "1"'),
        ("deploy web", '.spec.template.metadata.labels.more = "1"'),
        ("netpol db -n data", '.spec.podSelector.matchLabels.more = "1"'),
        ("ns shop", '.metadata.labels.more = "1"'),
        (f"pod {pods_of(env, 'shop/api')[0]}", '.metadata.labels.more = "1"'),
    ]:
        before = snapshot(env)
        observation = run(env, f"kubectl get {target} -o json | jq '{change}' | kubectl {way.format(target)}")
        assert "exit status" not in observation and snapshot(env) != before, observation


def test_aliases_and_headless_services(env):
    headless = service("each", clusterIP="None", selector={"app": "api"})
    run(env, apply(headless, service("pay", type="ExternalName", externalName="pay.example")))
    assert sorted(run(env, in_pod("dig +short +search each")).split()) == addresses_of(env, "shop/api")
    assert run(env, in_pod("dig +short +search pay; curl pay:443")) == "pay.example.\n203.0.113.7\npay.example: ok"


HOSTS = ["api", "db", "db.data", "api.shop.svc.cluster.local.", "pay.example", "many.example", "erp.corp.example"]


@pytest.mark.parametrize(
    "spec",
    [
        {},
        soak({"dnsPolicy": "Default", "hostAliases": [{"ip": "203.0.113.7", "hostnames": ["api"]}]}),
        soak({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["10.20.0.53"], "searches": ["corp.example"]}}),
        soak({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["10.96.7.7", "10.96.0.10"]}}),
        soak({"dnsConfig": {"searches": ["data.svc.cluster.local"], "options": [{"name": "ndots", "value": "1"}]}}),
        soak({"dnsConfig": {"options": [{"name": "use-vc"}]}}),
    ],
)
def test_curl_getent_and_the_graders_resolver_agree(env, spec):
    run(env, patch_pod_spec("web", **spec))
    for host in HOSTS if spec else HOSTS[:3]:
        run(env, f"kubectl set env deploy/web API={host}:80")
        log = env._cluster.data_plane.logs(snapshot(env).pods_of("shop/web")[0])
        is_known = not any(f"lookup {host} on" in line for line in log)
        shown = run(env, in_pod(f"getent hosts {host} > /dev/null; echo $?; curl {host}"))
        assert (shown.startswith("0"), "Could not resolve" not in shown) == (is_known, is_known), (host, shown, log)
        assert spec or is_known == (host != "db")


def test_a_long_answer_needs_dns_over_tcp(env):
    assert run(env, in_pod("dig +short +noedns many.example | wc -l")) == "40"
    run(env, "kubectl set env deploy/web PAY=many.example:443")
    assert "answer from many.example" in run(env, "kubectl logs deploy/web")
    run(env, patch("svc kube-dns -n kube-system", [{"op": "remove", "path": "/spec/ports/1"}], "json"))
    assert "lookup many.example on 10.96.0.10:53" in run(env, "kubectl logs deploy/web")
    assert run(env, in_pod("dig +short pay.example")) == "203.0.113.7"


def test_the_corefile_takes_effect_and_a_bad_one_only_on_a_restart(env):
    run(env, corefile("log", "hosts {", "192.0.2.9 pay.example", "fallthrough", "}", KUBERNETES, FORWARD))
    assert run(env, in_pod("dig +short pay.example")) == "192.0.2.9"
    assert "A IN pay.example." in run(env, "kubectl logs -n kube-system deploy/coredns")
    assert "patched" in run(env, corefile("rewrite nonsense", KUBERNETES))
    assert "reload failed" in run(env, "kubectl logs -n kube-system deploy/coredns")
    assert run(env, in_pod("dig +short pay.example")) == "192.0.2.9"
    run(env, "kubectl rollout restart -n kube-system deploy/coredns")
    assert "CrashLoopBackOff" in run(env, "kubectl get pods -n kube-system")
    assert "plugin/rewrite" in run(env, "kubectl logs -n kube-system deploy/coredns")
    assert "Could not resolve" in run(env, in_pod("curl api"))
    run(env, corefile(KUBERNETES, FORWARD))
    assert failing(env) == ["the cluster's DNS must resolve erp.corp.example"]


def test_coredns_can_be_scaled_cut_off_and_left_without_its_configuration(env):
    run(env, "kubectl scale -n kube-system deploy/coredns --replicas=0")
    assert "Could not resolve" in run(env, in_pod("curl api")) and failing(env)
    run(env, "kubectl scale -n kube-system deploy/coredns --replicas=2")
    assert not failing(env)
    run(env, apply(policy("shut", "kube-system", podSelector={}, policyTypes=["Egress"])))
    shown = run(env, in_pod("curl api; dig pay.example"))
    assert ".shop: ok" in shown and "SERVFAIL" in shown and "the cluster's DNS must resolve pay.example" in failing(env)
    run(env, "kubectl delete -n kube-system netpol/shut cm/coredns")
    assert not failing(env)
    run(env, "kubectl delete -n kube-system pods --all")
    assert run(env, "kubectl get pods -n kube-system").count("CrashLoopBackOff") == 2


@pytest.mark.parametrize(
    "actions",
    [
        [f"kubectl set env deploy/web API={each}" for each in ("10.244.0.0", "kube-dns.kube-system:53", "é:0")],
        [corefile(f"log . 127.0.0.1:8001\n{KUBERNETES}")],
        soak(
            [
                apply(service("round", type="ExternalName", externalName="pay.example")),
                corefile("rewrite name pay.example round.shop.svc.cluster.local", KUBERNETES, FORWARD),
            ]
        ),
        soak([corefile(f"rewrite name regex (.*) {'a' * 70}.{{1}}", KUBERNETES, FORWARD)]),
        soak([corefile("template IN A {", 'answer "{{ .Name }} 60 IN CNAME {{ .Name }}"', "upstream", "}")]),
        soak([patch_pod_spec("web", dnsPolicy="None", dnsConfig={"nameservers": ["10.244.0.0", "127.0.0.1", "::1"]})]),
    ],
    ids=["odd addresses", "the directory's address", "alias loop", "name too long", "template loop", "odd servers"],
)
def test_a_call_that_can_never_be_answered_fails_and_is_scored(env, actions):
    for action in actions:
        assert "exit status" not in run(env, action)
        assert "call to" in run(env, "kubectl logs deploy/web")
    assert failing(env) and failing(env) == failing(env)


def test_refusals_say_why_and_change_nothing(env):
    pod, before = pods_of(env, "shop/web")[0], snapshot(env)
    secret = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}
    for action, reason in [
        ("kubectl scale deploy web --replicas=5", "at most 4 replicas"),
        ("kubectl set image deploy/web app=other", "only these can be changed here: replicas, labels"),
        (patch_container("web", env=[secret]), "only from a value or a configMapKeyRef"),
        (patch_container("web", readinessProbe={"httpGet": {"host": "192.0.2.1"}}), "to the Pod itself"),
        (patch_pod_spec("coredns -n kube-system", dnsPolicy="ClusterFirst"), "could ask itself for ever"),
        (f"kubectl label pod {pod} app-", "no longer belong to the Deployment web"),
        (patch("svc api", {"spec": {"type": "NodePort"}}), "no nodes or load balancers"),
        (patch("svc api", {"spec": {"sessionAffinity": "ClientIP"}}), "sessionAffinity is not supported"),
        (patch("cm addresses", {"metadata": {"finalizers": ["a/b"]}}), "finalizers"),
        (corefile("file /etc/passwd"), "the plugin 'file' is unknown, or not supported"),
        (corefile("forward . 10.96.0.10"), "cannot forward to '10.96.0.10'"),
        ("kubectl delete deploy web", "Forbidden"),
        ("kubectl scale -n partner deploy/tool --replicas=0", "forbidden"),
        ("kubectl get pods -w", "nothing to watch"),
        ("kubectl debug web", "use kubectl exec"),
    ]:
        assert reason in run(env, action), action
    assert snapshot(env) == before


def test_quotas(env):
    maps = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"c{n}"}} for n in range(21)]
    created = run(env, apply(*maps, verb="create"))
    assert created.count(" created") == 20 and "exceeded quota: at most 22 ConfigMaps" in created
    ports = [{"name": f"p{n}", "port": n} for n in range(1, 1100)]
    assert "exceeded quota" in run(env, f"kubectl create -f - <<EOF\n{json.dumps(service('many', ports=ports))}\nEOF")
    assert "at most 64 writes" in run(env, apply(*maps[:1] * 65, verb="create"))


def random_policy(rng, number):
    def pods():
        apps = {"key": "app", "operator": rng.choice(["In", "NotIn"]), "values": rng.sample(["web", "api", "db"], 2)}
        return rng.choice(
            [{}, {"matchLabels": {"app": rng.choice(["web", "api", "db"])}}, {"matchExpressions": [apps]}]
        )

    def peer():
        spaces = {"namespaceSelector": rng.choice([{}, {"matchLabels": {"team": rng.choice(["shop", "partner"])}}])}
        block = {"ipBlock": {"cidr": "0.0.0.0/0", "except": rng.choice([[], ["203.0.113.0/24"]])}}
        return rng.choice([spaces, {"podSelector": pods()}, {**spaces, "podSelector": pods()}, block])

    ports = [{"port": "http"}, {"port": 9000}, {"port": 443, "endPort": 8080}, {"protocol": "UDP"}, {"protocol": "TCP"}]
    spec = {"podSelector": pods(), "policyTypes": rng.sample(["Ingress", "Egress"], rng.randint(1, 2))}
    for direction, side in (("ingress", "from"), ("egress", "to")):
        spec[direction] = [
            {side: [peer() for _ in range(rng.randint(0, 2))], "ports": rng.sample(ports, rng.randint(0, 2))}
            for _ in range(rng.randint(0, 2))
        ]
    return policy(f"p{number}", rng.choice(["shop", "data"]), **spec)


@pytest.mark.parametrize("seeds", seed_ranges(2, 40))
def test_real_packets_agree_with_the_policy_model(env, seeds):
    outcomes = set()
    for seed in seeds:
        rng = random.Random(seed)
        small_cluster.start(env)
        assert run(env, apply(*(random_policy(rng, number) for number in range(4)))).count("created") == 4
        found = AccessIntent(TASK.site).reachability(snapshot(env))
        pods = [snapshot(env).pods_of(key)[0] for key in ("shop/web", "shop/api", "data/db", "partner/tool")]
        host = TASK.site.externals[0].addresses[0]
        outside = max((each for each in found.outside if host in each.network), key=lambda e: e.network.prefixlen)
        for source in pods:
            served = [("TCP", 8080), ("TCP", 9000), ("UDP", 5000)]
            targets = [(pod.key, pod_address(pod.slot), *port) for pod in pods if pod != source for port in served]
            targets.append((outside.name, host, "TCP", 443))
            # The byte is no HTTP, so a server of either protocol answers it at once.
            asking = r"for at; do (exec 3<> /dev/$at && printf '\1' >&3 && read -N 1 -u 3) 2> /dev/null; echo $?; done"
            places = " ".join(f"{protocol.lower()}/{address}/{port}" for _, address, protocol, port in targets)
            script = in_pod(asking, source.template.name, f"-n {source.template.namespace}")
            seen = [status == "0" for status in run(env, f"{script} sh {places}").split()]
            assert seen == [found.flows.get((source.key, e[0]), NO_PORTS).has(*e[2:]) for e in targets], seed
            outcomes.update(seen)
    assert outcomes == {True, False}
