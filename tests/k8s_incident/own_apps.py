"""Small applications as users write them, each with something that generated clusters lack."""

SECRET = "hunter2-canary"
LONG = "a" * 45 + ".very.long-" + "b" * 30


def thing(kind, name, spec, version="v1", namespace="shop"):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def workload(name, calls=(), labels=None, port=8080, kind="Deployment", namespace="shop", spec=None, **pod):
    labels = {"app": name} if labels is None else labels
    variables = [{"name": f"{callee.upper()}_ADDR", "value": f"{callee}:80"} for callee in calls]
    container = {"name": "main", "image": "example/app", "env": [*variables, {"name": "PASSWORD", "value": SECRET}]}
    container["ports"] = [{"name": "http", "containerPort": port}] if port else []
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container], **pod}}
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return thing(kind, name, {"template": template, **(spec or {})}, version, namespace)


def service(name, selector=None, port=None, **spec):
    ports = [port or {"port": 80, "targetPort": "http"}]
    return thing("Service", name, {"selector": selector or {"app": name}, "ports": ports, **spec})


def policy(name, selector, **spec):
    return thing("NetworkPolicy", name, {"podSelector": selector, **spec}, "networking.k8s.io/v1")


def admits(name, *peers, port="http"):
    selectors = ({"matchLabels": {"app": peer}} if isinstance(peer, str) else peer for peer in peers)
    rule = {"from": [{"podSelector": each} for each in selectors], "ports": [{"port": port}]}
    return policy(name, {"matchLabels": {"app": name}}, ingress=[rule])


CHAIN = [workload("web", ["api"]), workload("api", ["db"]), workload("db"), *map(service, ["web", "api", "db"])]
GUARDED = [*CHAIN, admits("api", "web"), admits("db", "api")]
_SIDECAR = {"name": "proxy", "restartPolicy": "Always", "ports": [{"name": "mesh", "containerPort": 15001}]}
_UNMANAGED = [{"key": key, "operator": "DoesNotExist"} for key in ("app", "deployment", "app.kubernetes.io/managed-by")]
_OWN_DNS = {"namespaceSelector": {}, "podSelector": {"matchLabels": {"role": "dns"}}}

APPS = {
    "kustomize": GUARDED,
    "no policies": CHAIN,
    "controllers": [
        *GUARDED,
        workload("migrate", ["store"], kind="Job", port=None),
        workload("store", kind="StatefulSet", spec={"replicas": 3}, initContainers=[_SIDECAR]),
        service("store", port={"port": 80, "targetPort": "mesh"}),
        admits("store", {"matchLabels": {"job-name": "migrate"}}, port="mesh"),
    ],
    "few labels": [
        *CHAIN,
        workload("bare", ["db"], labels={}, port=None),
        workload("barer", ["api"], labels={}),
        workload("twin", ["db"], labels={"app": "api"}),
        service("twin", {"app": "api"}),
        admits("db", "api", {"matchExpressions": _UNMANAGED}),
    ],
    "cycle": [
        workload("web", ["api", "web"]),
        workload("api", ["db"], spec={"replicas": 2}),
        workload("db", ["web"]),
        *GUARDED[3:],
    ],
    "own dns": [
        *GUARDED,
        workload("dns", labels={"k8s-app": "kube-dns", "role": "dns"}, namespace="kube-system"),
        policy("out", {}, policyTypes=["Egress"], egress=[{"to": [{"podSelector": {}}, _OWN_DNS]}]),
    ],
    "odd services": [
        *GUARDED,
        workload("reader", ["peers", "stats"]),
        workload("peers", port=80, spec={"replicas": 2}),
        service("peers", clusterIP="None"),
        workload("stats", port=None),
        service("stats", port={"port": 8125, "protocol": "UDP"}),
        service("nobody"),
        thing("Service", "away", {"type": "ExternalName", "externalName": "away.example"}),
    ],
    "long names": [*GUARDED, workload(LONG, ["api"], labels={}), workload("v1.2", ["web"])],
}
