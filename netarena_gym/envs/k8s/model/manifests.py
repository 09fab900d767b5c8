"""Reading a user's own manifests into an `Application`."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from netarena_gym.envs.k8s.model.application import Application, Namespace, Writable, with_dns
from netarena_gym.envs.k8s.model.documents import ManifestError
from netarena_gym.envs.k8s.model.objects import ManifestObject, objects_in, reporting
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.model.selectors import selected_labels, unmatched_selectors
from netarena_gym.envs.k8s.model.sources import documents_under
from netarena_gym.envs.k8s.model.specs import read_policy, read_service
from netarena_gym.envs.k8s.model.workloads import read_workloads

_SERVER_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")

_log = logging.getLogger(__name__)


def read_manifests(paths: Sequence[str | Path], *, for_server: bool = False) -> Application:
    """Return the application that the files and folders in `paths` describe, and log a warning for what is doubtful.

    With `for_server`, the objects' names must also be ones that an API server accepts. Raises `ManifestError`, or
    `SetupError` if there is a kustomization and kubectl has not been fetched.
    """
    objects = objects_in(documents_under(paths))
    for found in objects:
        if for_server and not _SERVER_NAME.fullmatch(found.name):
            problem = f"Kubernetes refuses the name {found.name!r}: use lower-case letters, digits, '-' and '.'"
            raise found.document.error(problem, ("metadata", "name"))
    services = [read_service(found) for found in objects if found.type == ("", "Service")]
    policies = [read_policy(found) for found in objects if found.type == ("", "NetworkPolicy")]
    workloads = read_workloads(objects, {service.name for service in services}, selected_labels([*services, *policies]))
    if not workloads:
        where = ", ".join(map(str, paths))
        raise ManifestError(f"{where}: no Pod, Deployment or other workload was found, so there is nothing to connect")
    namespaces = {each.namespace: Namespace(name=each.namespace) for each in [*workloads, *services, *policies]}
    for found in objects:
        if found.type == ("", "Namespace"):
            with reporting(found.document, {"labels": ("metadata", "labels")}):
                namespaces[found.name] = Namespace(name=found.name, labels=found.labels)
    app = Application(
        namespaces=tuple(namespaces[name] for name in sorted(namespaces)),
        workloads=tuple(workloads),
        services=tuple(services),
        policies=tuple(policies),
    )
    _warn_of_unmatched_selectors(app, objects)
    return app


def _warn_of_unmatched_selectors(app: Application, objects: Sequence[ManifestObject]) -> None:
    """Log a warning for each selector that matches no workload, which often means that a workload was not read."""
    inventory = Inventory(with_dns(app))  # Every cluster has DNS, so a selector of it is not in doubt.
    documents = {
        (found.kind, f"{found.namespace}/{found.name}"): found.document for found in objects if not found.group
    }
    selecting: list[Writable] = [*app.services, *app.policies]
    for each in selecting:
        for place, selector in unmatched_selectors(each, inventory):
            position = documents[each.reference].position(place)
            _log.warning("%s: %s of the %s %s matches no workload", position, selector, each.kind, each.key)
