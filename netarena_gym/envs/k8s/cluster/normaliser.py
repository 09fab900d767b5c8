"""Making one environment's share of the API server (its tenant) look like a whole cluster, the same in every run.

Real namespace names, uids, resource versions, times and ClusterIPs differ from run to run, and tell of other
environments. The agent sees stand-ins that depend only on the task and its own actions.
"""

import json
import re
import uuid
from collections.abc import Mapping
from typing import Any

from netarena_gym.envs.k8s.cluster.resources import CREATED, Json
from netarena_gym.envs.k8s.model.outside import SERVICE_NETWORK

AGENT = "agent"

_AGE = "30d"
_FIRST_SERVICE = 10
_NAME_TERM = re.compile(
    r"((?:metadata\.name(?:space)?|involvedObject\.namespace)\s*(?:[=!]?=|(?:not)?in\b)\s*)(\([^)]*\)|[\w-]+)"
)
_QUOTE = r'\\{0,7}"'
# A refused patch is quoted in the error, with the whole stored object, under one or more layers of escaping.
_IN_MESSAGES = [
    (re.compile(rf",{_QUOTE}managedFields{_QUOTE}:\[.*?\}}\]|managedFields:\[map\[.*?\]\] (?=name:)"), ""),
    (re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"), str(uuid.UUID(int=0))),
    (re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"), CREATED),
    (re.compile(rf"(resourceVersion{_QUOTE}:{_QUOTE}|resourceVersion:|ResourceVersion in [a-z ]+: )\d+"), r"\g<1>1"),
    (re.compile(rf"(clusterIPs?(?:{_QUOTE})?:\[?(?:{_QUOTE})?)[\d.]+"), rf"\g<1>{SERVICE_NETWORK[0]}"),
]


def shown_uid(resource: str, namespace: str, name: str) -> str:
    """Return the uid that the agent sees for an object."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{resource}/{namespace}/{name}"))


class ResponseNormaliser:
    """Translates between the server's real values and the stand-ins that the agent sees, for one episode.

    Args:
        tenant: The tenant's name, with which the real names of its namespaces start.
        user: The real name of the agent's user.
        namespaces: The real name of each namespace, by the name that the agent knows.
    """

    def __init__(self, tenant: str, user: str, namespaces: Mapping[str, str]) -> None:
        self._tenant, self._real = tenant, dict(namespaces)
        self._shown = {real: name for name, real in namespaces.items()} | {user: AGENT}
        self._hidden_names = re.compile(rf"{tenant}-(?:\d+-ns|agent|none)")
        self._versions: dict[tuple[str, str, str], list[str]] = {}
        self._addresses: dict[str, str] = {}

    def real_namespace(self, name: str) -> str:
        """Return a namespace's real name on the server.

        An unknown one maps to a namespace where the agent has no rights, and is remembered so that the error can name
        it.
        """
        if name in self._real:
            return self._real[name]
        self._shown[f"{self._tenant}-none"] = name if re.fullmatch(r"[\w.-]*", name, re.ASCII) else "?"
        return f"{self._tenant}-none"

    def service_address(self, key: str) -> str:
        """Return the ClusterIP that the agent sees for a Service, and assign the next free one if it has none yet."""
        number = _FIRST_SERVICE + len(self._addresses) % (SERVICE_NETWORK.num_addresses - 2 * _FIRST_SERVICE)
        return self._addresses.setdefault(key, str(SERVICE_NETWORK[number]))

    def real_selector(self, selector: str, resource: str) -> str:
        """Return a label or field selector with real namespace names in it."""

        def translate(term: re.Match[str]) -> str:
            """Return one term of the selector, with real names if it is about namespaces."""
            if resource != "namespaces" and "namespace" not in term[1]:
                return term[0]
            return term[1] + re.sub(r"[\w-]+", lambda name: self.real_namespace(name[0]), term[2])

        return _NAME_TERM.sub(translate, selector)

    def denormalise(self, sent: Any, resource: str, namespace: str, name: str) -> None:
        """Put real values, in place, into an object or patch that the agent sends."""
        if not isinstance(sent, dict):
            return
        metadata, spec = _mapping(sent, "metadata"), _mapping(sent, "spec")
        metadata.pop("uid", None)
        if resource == "namespaces" and isinstance(metadata.get("name"), str):
            metadata["name"] = self.real_namespace(metadata["name"])
        for holder in (metadata, spec, _mapping(spec, "resourceAttributes")):
            if isinstance(holder.get("namespace"), str) and holder["namespace"]:
                holder["namespace"] = self.real_namespace(holder["namespace"])
        if version := metadata.get("resourceVersion"):
            known = {str(n): real for n, real in enumerate(self._versions.get((resource, namespace, name), ()), 1)}
            metadata["resourceVersion"] = known.get(str(version), "1")  # An unknown version must conflict, as 1 does.
        if resource == "services" and spec.get("clusterIP") != "None":  # The server keeps the one it has, or picks one.
            spec.pop("clusterIP", None)
            spec.pop("clusterIPs", None)

    def text(self, real: str) -> str:
        """Return a text with the real names of namespaces and of the user replaced by those that the agent knows."""
        return self._hidden_names.sub(lambda name: self._shown.get(name[0], name[0]), real)

    def reply(self, body: bytes, resource: str) -> Json:
        """Parse a JSON reply about `resource`, and return it as the agent may see it."""
        reply: Json = json.loads(self.text(body.decode(errors="replace")))
        if reply.get("kind") == "Status":
            reply.get("details", {}).pop("uid", None)
            for holder in (reply, *reply.get("details", {}).get("causes", ())):
                for pattern, constant in _IN_MESSAGES if "message" in holder else ():
                    holder["message"] = pattern.sub(constant, holder["message"])
        elif reply.get("kind") == "Table":
            reply["metadata"] = {}
            for row in reply["rows"] or ():
                self._row(row, [column["name"] for column in reply["columnDefinitions"]], resource)
        elif "items" in reply:
            reply["metadata"] = {}
            for item in reply["items"] or ():
                self._object(item, resource)
        else:
            self._object(reply, resource)
        return reply

    def _row(self, row: Json, columns: list[str], resource: str) -> None:
        """Normalise one row of a table, in place."""
        self._object(row["object"], resource)
        for index, column in enumerate(columns[: len(row["cells"])]):
            if column == "Age":
                row["cells"][index] = _AGE
            elif column == "Cluster-IP" and row["cells"][index][0].isdigit():
                row["cells"][index] = self.service_address("{namespace}/{name}".format(**row["object"]["metadata"]))

    def _object(self, item: Json, resource: str) -> None:
        """Normalise one object's metadata and ClusterIP, in place."""
        metadata = item.get("metadata", {})
        namespace, name = metadata.get("namespace", ""), metadata.get("name", "")
        metadata.pop("managedFields", None)
        for field in ("creationTimestamp", "deletionTimestamp"):
            if metadata.get(field):
                metadata[field] = CREATED
        if "uid" in metadata:
            metadata["uid"] = shown_uid(resource, namespace, name)
        if real := metadata.get("resourceVersion"):
            versions = self._versions.setdefault((resource, namespace, name), [])
            if real not in versions:
                versions.append(real)
            metadata["resourceVersion"] = str(versions.index(real) + 1)
        spec = item.get("spec", {})
        if resource == "services" and spec.get("clusterIP", "None") not in ("None", ""):
            spec["clusterIP"] = self.service_address(f"{namespace}/{name}")
            spec["clusterIPs"] = [spec["clusterIP"]]


def _mapping(parent: Json, field: str) -> Json:
    """Return the mapping under `field`, or an empty one if something else is there."""
    child = parent.get(field)
    return child if isinstance(child, dict) else {}
