"""What stands in for the controllers and the kubelet: it acts at once, and only when something has been written."""

from netarena_gym.envs.k8s.cluster.normaliser import ResponseNormaliser
from netarena_gym.envs.k8s_incident.backends import DataPlane, PodCondition
from netarena_gym.envs.k8s_incident.control.tenant import IncidentTenant
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot

DNS_SERVICE_KEY = "kube-system/kube-dns"


class Controllers:
    """Keeps a snapshot, and a data plane, in step with what a tenant has stored.

    Attributes:
        snapshot: the cluster as it is now.
        conditions: the condition of each Pod whose container has been created.
    """

    def __init__(self, tenant: IncidentTenant, data_plane: DataPlane) -> None:
        self._tenant, self._data_plane = tenant, data_plane
        self.conditions: dict[str, PodCondition] = {}

    def start(self, snapshot: ClusterSnapshot, normaliser: ResponseNormaliser) -> None:
        """Run a cluster's first snapshot. The normaliser gives out ClusterIPs, of which the first is that of DNS."""
        self._address_of = normaliser.service_address
        self._address_of(DNS_SERVICE_KEY)
        self.run(snapshot)

    def run(self, snapshot: ClusterSnapshot) -> None:
        """Make the data plane run a snapshot."""
        addresses = {each.key: self._address_of(each.key) for each in snapshot.cluster.services if not each.headless}
        self.snapshot, self.conditions = snapshot, self._data_plane.apply(snapshot, addresses)

    def publish(self, resource: str) -> None:
        """Bring what the controllers write of a resource up to date on the server."""
        self._tenant.publish(resource, self.snapshot, self.conditions)

    def follow(self, resource: str, namespace: str) -> bool:
        """Act on what has been written of a resource in a namespace, and return whether that has changed anything."""
        before = after = self.snapshot
        if resource == "pods":
            labels = self._tenant.pod_labels(namespace)
            own = [pod.key for pod in before.pods if pod.template.namespace == namespace]
            for key in labels.keys() & own:
                after = after.with_pod(key, labels=labels[key])
            after = after.reconciled(deleted=own - labels.keys())
        else:
            after = before.reconciled(self._tenant.refreshed(before.cluster, resource, namespace))
        if has_changed := (after.cluster.objects(), after.pods) != (before.cluster.objects(), before.pods):
            self.run(after)
        return has_changed
