"""What an agent may not write in an incident, because nothing here would act on it or it would stall the grader."""

import json

from pydantic import ValidationError

from netarena_gym.envs.k8s.cluster.admission import Admission
from netarena_gym.envs.k8s.cluster.policy_tenant import WRITABLE, ClusterState
from netarena_gym.envs.k8s.cluster.resources import Json
from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s_incident.control.tenant import read_object
from netarena_gym.envs.k8s_incident.model import corefile
from netarena_gym.envs.k8s_incident.model.objects import MAX_REPLICAS, Cluster, ConfigMap, Deployment, DnsConfig

_FURTHER_CONFIG_MAPS = 20
_OF_THE_NODE = "Default", DnsConfig()
_POD_FIELDS = ("dnsPolicy", "dnsConfig", "hostAliases")
_CONTAINER_FIELDS = ("env", "envFrom", "ports", "readinessProbe")
_SERVICE_DEFAULTS = {"publishNotReadyAddresses": False, "sessionAffinity": "None", "internalTrafficPolicy": "Cluster"}


class IncidentAdmission:
    """Checks each write, as it would leave its object.

    Args:
        start: the cluster at the start of the episode, from which the quotas are taken.
    """

    def __init__(self, start: Cluster) -> None:
        self._quotas = Admission(ClusterState(start.policies, start.services))
        self._max_config_maps = len(start.config_maps) + _FURTHER_CONFIG_MAPS

    def refusal_reason(self, resource: str, namespace: str, stored: Json, result: Json, present: Cluster) -> str | None:
        """Return why a write that turns `stored` into `result` may not be made, or None if it may."""
        try:
            self._check(resource, namespace, stored, result, present)
        except ValidationError as error:
            problem = error.errors()[0]
            return f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}"
        except ValueError as error:
            return str(error)
        state = ClusterState(present.policies, present.services)
        return self._quotas.refusal_reason(resource, namespace, result, state) if resource in WRITABLE else None

    def _check(self, resource: str, namespace: str, stored: Json, result: Json, present: Cluster) -> None:
        """Raise `ValueError` with the reason, if the write asks for what is not emulated."""
        metadata, spec = result["metadata"], result.get("spec", {})
        if metadata.get("finalizers") or metadata.get("generateName") or result.get("immutable"):
            raise ValueError("finalizers, generated names and immutable objects are not supported here")
        if resource == "deployments" and spec.get("replicas", 0) > MAX_REPLICAS:
            raise ValueError(f"exceeded quota: a Deployment may have at most {MAX_REPLICAS} replicas")
        if resource == "pods":
            _check_pod(namespace, stored, result, present)
        elif result["kind"] != "Scale":
            new = read_object(resource, namespace, result)
            if isinstance(new, Deployment) and _fixed_part(spec) != _fixed_part(stored["spec"]):
                changeable = ", ".join(["replicas", "labels", "annotations", *_CONTAINER_FIELDS, *_POD_FIELDS])
                raise ValueError(f"of a Deployment, only these can be changed here: {changeable}")
            if isinstance(new, Deployment) and new.key == DNS.key and (new.dns_policy, new.dns_config) != _OF_THE_NODE:
                raise ValueError("CoreDNS must keep the node's name server, or it could ask itself for ever")
            if isinstance(new, ConfigMap):
                self._check_config_map(new, present)
        for field, default in _SERVICE_DEFAULTS.items() if resource == "services" else ():
            if spec.get(field, default) != default:
                raise ValueError(f"{field} is not supported here")

    def _check_config_map(self, new: ConfigMap, present: Cluster) -> None:
        """Raise `ValueError` for one ConfigMap too many, or for a Corefile that cannot be run."""
        if len(present.with_object(None, new).config_maps) > self._max_config_maps:
            raise ValueError(f"exceeded quota: at most {self._max_config_maps} ConfigMaps")
        if new.key == corefile.COREFILE_MAP:
            try:
                corefile.parse(new.data.get(corefile.COREFILE_KEY, ""))
            except ValueError as error:
                raise ValueError(f"the Corefile would not load: {error}") from None


def _check_pod(namespace: str, stored: Json, result: Json, present: Cluster) -> None:
    """Raise `ValueError` unless a Pod keeps its spec, and the labels by which its Deployment owns it."""
    if result["spec"] != stored["spec"]:
        raise ValueError("of a Pod, only the labels can be changed here")
    was, now = (each["metadata"].get("labels", {}).items() for each in (stored, result))
    for each in (each for each in present.workloads if each.namespace == namespace):
        if each.selector.items() <= was and not each.selector.items() <= now:
            raise ValueError(
                f"the Pod would no longer belong to the Deployment {each.name}, which is not supported here"
            )


def _fixed_part(spec: Json) -> Json:
    """Return a Deployment's stored `spec` without the fields that an agent may change."""
    fixed: Json = json.loads(json.dumps(spec))
    pod = fixed["template"]["spec"]
    for holder, fields in [
        (fixed, ["replicas"]),
        (fixed["template"], ["metadata"]),
        (pod, _POD_FIELDS),
        (pod["containers"][0], _CONTAINER_FIELDS),
    ]:
        for field in fields:
            holder.pop(field, None)
    return fixed
