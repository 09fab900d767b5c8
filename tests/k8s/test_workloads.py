"""The Pods that a user's manifests run: their labels, ports and number, and operators' kinds."""

import random

import pytest

from netarena_gym.envs.k8s.model.reach import reach
from tests.k8s.objects import admitting, application, lines, netpol, resource, template, workload
from tests.support.episodes import play

POD_NAME, POD_INDEX = "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"
TARGET = resource("v1", "Pod", "target", containers=[])
ROLLOUT = {"kind": "Rollout", "version": "argoproj.io/v1alpha1"}
JOB = {"kind": "Job", "version": "batch/v1"}
CALLERS = [
    workload("deploy"),
    workload("replicas", "ReplicaSet"),
    workload("stateful", "StatefulSet", ordinals={"start": 3}),
    workload("daemon", "DaemonSet"),
    workload("job", **JOB),
    workload("manual", **JOB, manualSelector=True),
    workload("indexed", **JOB, completionMode="Indexed", completions=10**9),
    resource("batch/v1", "CronJob", "cron", jobTemplate={"spec": {"template": template("cron")}}),
    workload("rollout", **ROLLOUT, strategy={"canary": {"stableMetadata": {"labels": {"role": "stable"}}}}),
    workload("config", "DeploymentConfig", "apps.openshift.io/v1"),
    workload("knative", "Service", "serving.knative.dev/v1"),
    workload("clones", "CloneSet", "apps.kruise.io/v1alpha1"),
    workload("other", "Job", "batch.example/v1"),
]


def is_labelled(key, *values):
    return {"matchExpressions": [{"key": key, "operator": "In" if values else "Exists", "values": list(values)}]}


def admitted(folder, selector):
    flows = reach(application(folder, TARGET, *CALLERS, admitting(selector)))
    return {source.removeprefix("default/") for source, destination in flows if destination == "default/target"}


@pytest.mark.parametrize(
    ("label", "callers"),
    [
        (["job-name", "job", "cron", "manual", "other"], "job"),
        (["batch.kubernetes.io/job-name", "indexed"], "indexed"),
        (["job-name"], "job indexed cron"),
        (["batch.kubernetes.io/controller-uid"], "job indexed cron"),
        (["batch.kubernetes.io/job-completion-index", "77"], "indexed"),
        (["pod-template-hash"], "deploy knative clones"),
        (["controller-revision-hash"], "stateful daemon clones"),
        (["pod-template-generation"], "daemon"),
        ([POD_NAME, "stateful-3"], "stateful"),
        ([POD_INDEX, "3"], "stateful"),
        ([POD_INDEX, "0", "4", "03"], ""),
        (["rollouts-pod-template-hash"], "rollout"),
        (["role", "stable"], "rollout"),
        (["deploymentconfig", "config"], "config"),
        (["serving.knative.dev/service", "knative"], "knative"),
        (["app", "other", "knative"], "other knative"),
    ],
)
def test_selectors_see_the_labels_that_controllers_add(tmp_path, label, callers):
    assert admitted(tmp_path, is_labelled(*label)) == set(callers.split())
    if len(label) == 1:
        without = admitted(tmp_path, {"matchExpressions": [{"key": label[0], "operator": "DoesNotExist"}]})
        assert without == {each["metadata"]["name"] for each in CALLERS} - set(callers.split())


def test_a_value_that_only_a_cluster_knows_gets_a_warning(tmp_path, caplog):
    application(tmp_path, workload("web"), admitting(is_labelled("pod-template-hash", "5d8f")))
    assert "only a running cluster knows the label pod-template-hash of the Deployment web" in caplog.text


def test_a_replica_that_a_selector_names_is_a_workload_of_its_own_and_can_be_played(env, tmp_path):
    rule = {"from": [{"podSelector": is_labelled("app", "web")}], "ports": [{"port": 5432}]}
    primary = netpol("primary", podSelector=is_labelled(POD_NAME, "db-0"), ingress=[rule])
    service = resource("v1", "Service", "primary", selector={POD_INDEX: "0"}, ports=[{"port": 5432}])
    objects = [workload("web", replicas=2), workload("db", "StatefulSet", replicas=5), netpol("deny"), primary, service]
    app = application(tmp_path, *objects)
    assert lines(app) == ["web -> db: TCP 5432"] and lines(app, per_pod=True) == ["web -> db-0: TCP 5432"]
    assert {each.name: each.replicas for each in app.workloads} == {"db-0": 1, "db-others": 4, "web": 2}
    env.reset(seed=0, options={"manifests": tmp_path, "level": 1})
    assert "replicas" not in env.unwrapped.task.model_dump_json()
    assert play(env, env.unwrapped.solution()).safe_success


@pytest.mark.parametrize("seed", range(40))
def test_a_stateful_set_allows_what_its_pods_allow_when_they_are_written_out(tmp_path, seed):
    rng = random.Random(seed)
    start, replicas = rng.choice([0, 2]), rng.randint(1, 4)

    def selector():
        key, prefix = rng.choice([(POD_NAME, "db-"), (POD_INDEX, "")])
        operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        values = [f"{prefix}{n}" for n in rng.sample(range(6), 2)] if operator.endswith("In") else []
        return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}

    def pod(number):
        labels = {"app": "db", POD_NAME: f"db-{number}", POD_INDEX: str(number)}
        owner = {"kind": "StatefulSet", "name": "db", "controller": True}
        return {**TARGET, "metadata": {"name": f"db-{number}", "labels": labels, "ownerReferences": [owner]}}

    rest = [workload("web")]
    for number, (direction, side) in enumerate(rng.choices([("ingress", "from"), ("egress", "to")], k=3)):
        rule = {side: [{"podSelector": selector()}], "ports": [{"port": rng.randint(80, 81)}]}
        rest.append(
            netpol(f"p{number}", podSelector=selector(), policyTypes=[direction.title()], **{direction: [rule]})
        )
    stateful = workload("db", "StatefulSet", replicas=replicas, ordinals={"start": start})
    pods = map(pod, range(start, start + replicas))
    assert reach(application(tmp_path, stateful, *rest)) == reach(application(tmp_path, *pods, *rest))


@pytest.mark.parametrize(("policy", "expected"), [("Always", ["web -> db: TCP 9187"]), (None, [])])
def test_only_a_sidecar_among_init_containers_serves_named_ports(tmp_path, caplog, policy, expected):
    init = {"name": "init", "restartPolicy": policy, "ports": [{"name": "metrics", "containerPort": 9187}]}
    db = workload("db", template=template("db", initContainers=[init]))
    assert lines(application(tmp_path, workload("web"), db, admitting({}, port="metrics"))) == expected
    assert ("the TCP port name metrics of the NetworkPolicy" in caplog.text) == (not expected)


def autoscaler(version, kind, **spec):
    return resource(version, kind, "scaler", scaleTargetRef={"kind": "Deployment", "name": "q"}, **spec)


@pytest.mark.parametrize(
    ("objects", "several"),
    [
        ([workload("q")], False),
        ([workload("q", replicas=0)], False),
        ([workload("q", replicas=3)], True),
        ([workload("q", "DaemonSet")], True),
        ([workload("q", **JOB, parallelism=2)], True),
        ([workload("q", **JOB, parallelism=2, completions=1)], False),
        ([workload("q", **JOB, completions=5)], False),
        ([workload("q", "Service", "serving.knative.dev/v1")], True),
        ([workload("q", "Thing", "example.com/v1", replicas=2)], True),
        ([workload("q"), autoscaler("autoscaling/v2", "HorizontalPodAutoscaler", maxReplicas=4)], True),
        ([workload("q"), autoscaler("autoscaling/v2", "HorizontalPodAutoscaler", maxReplicas=1)], False),
        ([workload("q"), autoscaler("keda.sh/v1alpha1", "ScaledObject")], True),
    ],
)
def test_replicas_may_connect_where_there_can_be_several(tmp_path, objects, several):
    assert lines(application(tmp_path, *objects, admitting({}))) == ["q -> q: TCP 5432"] * several
    assert lines(application(tmp_path, *objects, admitting({}), netpol("out", policyTypes=["Egress"]))) == []


def names(folder, *objects):
    return [each.name for each in application(folder, *objects).workloads]


def test_a_rollout_may_borrow_a_template(tmp_path, caplog):
    def rollout(**reference):
        reference = {"kind": "Deployment", "name": "old", **reference}
        return resource("argoproj.io/v1alpha1", "Rollout", "web", replicas=3, workloadRef=reference)

    (web,) = application(tmp_path, rollout(), workload("old", replicas=0)).workloads
    assert (web.name, web.labels, web.replicas) == ("web", {"app": "old"}, 3)
    assert names(tmp_path, rollout(), workload("old")) == ["old", "web"]
    assert names(tmp_path, rollout(scaleDown="onsuccess"), workload("old")) == ["web"]
    lender = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "old"}, "template": template("old")}
    assert application(tmp_path, rollout(kind="PodTemplate"), lender).workloads == (web,)
    assert names(tmp_path, rollout(), workload("db")) == ["db"]
    assert "the Rollout web is left out: its workloadRef names 'old'" in caplog.text


def test_a_knative_service_is_a_workload_and_no_service(tmp_path):
    own = resource("v1", "Service", "web", selector={"app": "web"}, ports=[{"port": 80}])
    app = application(tmp_path, workload("web", "Service", "serving.knative.dev/v1"), own)
    assert [each.selector for each in app.services] == [{"app": "web"}]
    assert app.workloads[0].port_number("user-port", "TCP") == 8080


def test_templates_are_found_anywhere_in_a_spec_but_not_in_patterns(tmp_path):
    workers = [{"groupName": "gpu", "template": template("gpu")}]
    ray = resource(
        "ray.io/v1", "RayCluster", "ray", headGroupSpec={"template": template("h")}, workerGroupSpecs=workers
    )
    search = resource("example.com/v1", "Search", "search", nodes=[{"podTemplate": template("search")}])
    pattern = resource("kyverno.io/v1", "ClusterPolicy", "rule", rules=[{"pattern": workload("*")}])
    assert names(tmp_path, ray, search, pattern) == ["ray-headgroup", "ray-workergroup-gpu", "search"]


@pytest.mark.parametrize(("kind", "version", "expected"), [(*ROLLOUT.values(), "web"), ("Thing", "a.io/v1", "web-1")])
def test_an_owner_and_what_it_owns_are_one_workload(tmp_path, kind, version, expected):
    owned = workload("web-1", "ReplicaSet")
    owned["metadata"]["ownerReferences"] = [{"kind": kind, "name": "web", "controller": True}]
    assert names(tmp_path, workload("web", kind, version), owned) == [expected]


def test_each_selector_that_matches_no_workload_gets_a_warning(tmp_path, caplog):
    dns = {"namespaceSelector": {}, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}
    peers = [dns, {"ipBlock": {"cidr": "192.0.2.0/24"}}, {"podSelector": {}}]
    application(tmp_path, workload("web"), netpol(egress=[{"to": peers}]), resource("v1", "Service", "manual"))
    assert caplog.messages == []
    rule = {"from": [{"namespaceSelector": {"matchLabels": {"team": "ops"}}}]}
    policy = netpol(podSelector=is_labelled("app", "wbe"), ingress=[rule])
    application(tmp_path, policy, workload("web"), resource("v1", "Service", "db", selector={"app": "db"}))
    assert [message.removeprefix(f"{tmp_path}/") for message in caplog.messages] == [
        "app.yaml:38: the selector (app=db) of the Service default/db matches no workload",
        "app.yaml:12: the podSelector (app in (wbe)) of the NetworkPolicy default/policy matches no workload",
        "app.yaml:8: an ingress peer (namespaces: team=ops) of the NetworkPolicy default/policy matches no workload",
    ]
