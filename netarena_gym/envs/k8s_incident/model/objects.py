"""The objects of an incident's cluster, beyond those that `K8sPolicy-v0` has."""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field

from netarena_gym.envs.k8s.model.application import Application, Namespace, Service, Workload
from netarena_gym.envs.k8s.model.policy import K8sModel, Labels, NamespacedObject, NetworkPolicy, PortOrName

Json = dict[str, Any]
Text = Annotated[str, Field(max_length=16_384, pattern=r"^[^\x00]*$")]
Word = Annotated[str, Field(max_length=253, pattern=r"^[!-~]*$")]

MAX_REPLICAS = 4
CONTAINER = "app"


class EnvVariable(K8sModel):
    """One entry of a container's `env`: a value, or a key of a ConfigMap."""

    name: Annotated[str, Field(max_length=253, pattern=r"^[ -<>-~]+$")]
    value: Text = ""
    config_map: Word = ""
    key: Word = ""
    optional: bool = False

    def manifest(self) -> Json:
        """Return the entry as a manifest has it."""
        if not self.config_map:
            return {"name": self.name, "value": self.value}
        source = _without_empty({"name": self.config_map, "key": self.key, "optional": self.optional})
        return {"name": self.name, "valueFrom": {"configMapKeyRef": source}}

    @classmethod
    def read(cls, entry: Mapping[str, Any]) -> Self:
        """Build a variable from an entry of a manifest."""
        if "valueFrom" not in entry:
            return cls.model_validate(entry)
        if not (source := entry["valueFrom"].get("configMapKeyRef")):
            raise ValueError("a variable can come only from a value or a configMapKeyRef here")
        return cls.model_validate({**source, "name": entry["name"], "config_map": source.get("name")})


class ReadinessProbe(K8sModel):
    """A container's readiness probe: an HTTP request, or without a path, a TCP connection."""

    port: PortOrName
    path: Word = ""

    def manifest(self) -> Json:
        """Return the probe as a manifest has it."""
        return {"httpGet": {"path": self.path, "port": self.port}} if self.path else {"tcpSocket": {"port": self.port}}

    @classmethod
    def read(cls, probe: Mapping[str, Any]) -> Self:
        """Build a probe from a manifest's, whose periods and thresholds have no effect here."""
        action = probe.get("httpGet") or probe.get("tcpSocket")
        if not action or action.get("host") or action.get("scheme", "HTTP") != "HTTP":
            raise ValueError("a readiness probe must be a plain httpGet or a tcpSocket to the Pod itself here")
        return cls.model_validate({"port": action["port"], "path": action.get("path")})


class DnsOption(K8sModel):
    """One of a resolver's options, such as `ndots`."""

    name: Word
    value: Word | None = None


class DnsConfig(K8sModel):
    """What a Pod adds to the `resolv.conf` that its `dnsPolicy` gives it."""

    nameservers: tuple[Word, ...] = ()
    searches: tuple[Word, ...] = ()
    options: tuple[DnsOption, ...] = Field(default=(), max_length=16)


class HostAlias(K8sModel):
    """One line that a Pod adds to its hosts file."""

    ip: Word
    hostnames: tuple[Word, ...] = Field(default=(), max_length=16)


class Deployment(Workload):
    """A Deployment with one container. `labels` and `ports` are those of its Pod template."""

    selector: Labels
    replicas: int = Field(default=1, ge=0, le=MAX_REPLICAS)
    variables: tuple[EnvVariable, ...] = Field(default=(), max_length=256)
    env_from: tuple[Word, ...] = Field(default=(), max_length=16)
    """The ConfigMaps whose keys all become variables."""
    probe: ReadinessProbe | None = None
    dns_policy: Literal["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"] = "ClusterFirst"
    dns_config: DnsConfig = DnsConfig()
    host_aliases: tuple[HostAlias, ...] = Field(default=(), max_length=16)
    restart_mark: str = ""
    """A digest of the template's annotations, which `kubectl rollout restart` changes."""

    def has_template_of(self, other: "Deployment") -> bool:
        """Return whether two forms of a Deployment make the same Pods."""
        return self.but(replicas=other.replicas) == other

    def pod_spec(self) -> Json:
        """Return the `spec` of its Pods."""
        container = {
            "name": CONTAINER,
            "image": self.image,
            "ports": [port.model_dump(exclude_none=True) for port in self.ports],
            "env": [variable.manifest() for variable in self.variables],
            "envFrom": [{"configMapRef": {"name": name}} for name in self.env_from],
            "readinessProbe": self.probe and self.probe.manifest(),
        }
        spec = {
            "containers": [_without_empty(container)],
            "dnsPolicy": self.dns_policy,
            "dnsConfig": self.dns_config.model_dump(mode="json"),
            "hostAliases": [alias.model_dump(mode="json") for alias in self.host_aliases],
        }
        return _without_empty(spec)

    def spec(self) -> Json:
        """Return the `spec` of its manifest."""
        template = {"metadata": {"labels": self.labels}, "spec": self.pod_spec()}
        return {"replicas": self.replicas, "selector": {"matchLabels": self.selector}, "template": template}

    @classmethod
    def read(cls, namespace: str, name: str, spec: Mapping[str, Any]) -> Self:
        """Build a Deployment from the `spec` that the API server has stored, or raise `ValueError`."""
        metadata, pod = spec["template"]["metadata"], spec["template"]["spec"]
        container, annotations = pod["containers"][0], metadata.get("annotations")
        if any(set(source) != {"configMapRef"} for source in container.get("envFrom", ())):
            raise ValueError("envFrom can name only a ConfigMap, with no prefix, here")
        fields = {
            "labels": metadata.get("labels"),
            "ports": container.get("ports"),
            "image": container["image"],
            "selector": spec["selector"].get("matchLabels"),
            "replicas": spec["replicas"],
            "variables": [EnvVariable.read(entry) for entry in container.get("env", ())],
            "env_from": [source["configMapRef"].get("name") for source in container.get("envFrom", ())],
            "probe": ReadinessProbe.read(probe) if (probe := container.get("readinessProbe")) else None,
            "restart_mark": annotations and hashlib.sha256(json.dumps(annotations).encode()).hexdigest(),
        }
        resolver = {field: pod.get(field) for field in ("dnsPolicy", "dnsConfig", "hostAliases")}
        return cls.model_validate({**fields, **resolver, "namespace": namespace, "name": name})


class ConfigMap(NamespacedObject):
    """A Kubernetes ConfigMap."""

    data: dict[Word, Text] = Field(max_length=256)


class ServiceOrAlias(Service):
    """A Service, which may be an ExternalName one: an alias in DNS."""

    external_name: Word = ""

    @property
    def kind(self) -> str:
        """Its kind in Kubernetes."""
        return "Service"

    def spec(self) -> Json:
        """Return the `spec` of its manifest."""
        return {"type": "ExternalName", "externalName": self.external_name} if self.external_name else super().spec()

    @classmethod
    def read(cls, namespace: str, name: str, spec: Mapping[str, Any]) -> Self:
        """Build a Service from the `spec` of a manifest."""
        alias = spec.get("externalName", "") if spec.get("type") == "ExternalName" else ""
        return super().read(namespace, name, spec).but(external_name=alias)


ClusterObject = Deployment | ServiceOrAlias | ConfigMap | Namespace | NetworkPolicy
ObjectT = TypeVar("ObjectT", bound=ClusterObject)

RESOURCES: dict[type[ClusterObject], str] = {
    Namespace: "namespaces",
    ConfigMap: "configmaps",
    ServiceOrAlias: "services",
    NetworkPolicy: "networkpolicies",
    Deployment: "deployments",
}
"""Each class's resource in the API."""
_FIELDS: dict[Any, str] = RESOURCES | {ConfigMap: "config_maps", NetworkPolicy: "policies", Deployment: "workloads"}
_VERSIONS = {NetworkPolicy: "networking.k8s.io/v1", Deployment: "apps/v1"}


def key_of(each: ClusterObject) -> str:
    """Return an object's `namespace/name`, or a namespace's name."""
    return each.name if isinstance(each, Namespace) else each.key


def reference_to(each: ClusterObject) -> tuple[str, str]:
    """Return an object's resource and key, which no other object shares."""
    return RESOURCES[type(each)], key_of(each)


def manifest_of(each: ClusterObject) -> Json:
    """Return an object as the document that `kubectl apply` takes."""
    if isinstance(each, Namespace):
        return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": each.name, "labels": each.labels}}
    head = {"apiVersion": _VERSIONS.get(type(each), "v1"), "kind": each.kind}
    body = {"data": each.data} if isinstance(each, ConfigMap) else {"spec": each.spec()}
    labels = {"labels": each.selector} if isinstance(each, Deployment) else {}
    return {**head, "metadata": {"name": each.name, "namespace": each.namespace, **labels}, **body}


class Cluster(Application):
    """All the objects that are stored in a cluster, and that an agent or another team has written."""

    workloads: tuple[Deployment, ...]
    services: tuple[ServiceOrAlias, ...] = ()
    config_maps: tuple[ConfigMap, ...] = ()

    def objects(self) -> dict[tuple[str, str], ClusterObject]:
        """Return every object, by its resource and key."""
        return {reference_to(each): each for field in _FIELDS.values() for each in getattr(self, field)}

    def find(self, sort: type[ObjectT], key: str) -> ObjectT | None:
        """Return the object of a class with this key, or None."""
        return next((each for each in getattr(self, _FIELDS[sort]) if key_of(each) == key), None)

    def get(self, sort: type[ObjectT], key: str) -> ObjectT:
        """Return the object of a class with this key, which must exist."""
        if (found := self.find(sort, key)) is None:
            raise KeyError(key)
        return found

    def with_object(self, old: ClusterObject | None, new: ClusterObject | None) -> Self:
        """Return a copy with `new` in place of `old`. None for `old` adds an object, and None for `new` removes one."""
        either = new or old
        assert either
        field = _FIELDS[type(either)]
        kept = [each for each in getattr(self, field) if key_of(each) != key_of(either)]
        return self.but(**{field: tuple(sorted([*kept, new] if new else kept, key=key_of))})

    def with_listed(self, sort: type[ObjectT], namespace: str, listed: list[ObjectT]) -> Self:
        """Return a copy in which a namespace has just these objects of a class."""
        kept = [each for each in getattr(self, _FIELDS[sort]) if key_of(each).partition("/")[0] != namespace]
        return self.but(**{_FIELDS[sort]: tuple(sorted([*kept, *listed], key=key_of))})


def _without_empty(fields: Json) -> Json:
    """Return a mapping without the fields that the API server would leave out."""
    return {name: value for name, value in fields.items() if value}
