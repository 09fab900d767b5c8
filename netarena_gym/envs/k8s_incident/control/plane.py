"""The emulated control plane: the shared API server, our controllers, and the agent's workstation."""

import contextlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.world import Budget
from netarena_gym.envs.k8s.cluster.api import Api
from netarena_gym.envs.k8s.cluster.plane import ControlPlane
from netarena_gym.envs.k8s.cluster.terminal import Terminal
from netarena_gym.envs.k8s_incident.backends import ClusterControl, DataPlane, ScriptRecord
from netarena_gym.envs.k8s_incident.control.gateway import IncidentGateway
from netarena_gym.envs.k8s_incident.control.ledger import PODS, Ledger
from netarena_gym.envs.k8s_incident.control.tenant import IncidentTenant
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot
from netarena_gym.envs.k8s_incident.task import ClusterSite

_WORKSTATION = "netarena_gym.envs.k8s_incident.control.workstation:IncidentWorkstation"


class EmulatedControl(ClusterControl):
    """A tenant of the shared API server, which a sandboxed kubectl reaches through the gateway.

    Args:
        programs: the paths of `kubectl`, `kube-apiserver` and `etcd`, by those names.
        data_plane: what runs the Pods.
    """

    def __init__(self, programs: Mapping[str, str], data_plane: DataPlane) -> None:
        self._programs, self._data_plane = programs, data_plane
        self._membership = contextlib.ExitStack()
        self._ledger = Ledger()
        self._terminal = Terminal(_WORKSTATION, programs["kubectl"], ledger=self._ledger.file.fileno())
        self.plane: ControlPlane | None = None

    def install(self, site: ClusterSite, start: ClusterSnapshot) -> None:
        """Store the cluster on the API server, and meanwhile start its Pods."""
        if not (self.plane and self.plane.alive):
            self._membership.close()
            self.plane = self._membership.enter_context(contextlib.closing(ControlPlane(self._programs)))
            api = self._membership.enter_context(contextlib.closing(Api(self.plane)))
            self.tenant = IncidentTenant(api, self.plane.tenant)
        self.tenant.name_namespaces(site)
        self.gateway = IncidentGateway(self.tenant, site, start.cluster, self._data_plane, self._ledger)
        with ThreadPoolExecutor(1) as meanwhile:
            installed = meanwhile.submit(self.tenant.install, site, start.cluster)
            self._ledger.clear()
            self._terminal.reset(site.home)
            self._data_plane.load(site)
            self.gateway.controllers.start(start, self.gateway.normaliser)
            installed.result()
        for resource in ("deployments", "pods"):  # Nearly every episode reads these.
            self.gateway.controllers.publish(resource)

    def run(self, script: str, budget: Budget, on_change: Callable[[ClusterSnapshot], None]) -> ScriptRecord:
        """Run a script in the workstation's shell."""
        record = self.gateway.begin_script(budget, on_change)
        ran = self._terminal.run(script, budget, self.gateway.answer)
        if not (self.plane and self.plane.alive):
            raise EmulatorError("the Kubernetes control plane has died; call reset()")
        in_pods = self._ledger[PODS]
        record.output = ran["output"]
        record.seconds, record.commands = ran["seconds"] + in_pods.seconds, ran["commands"] + in_pods.commands
        return record

    def restart_all(self) -> ClusterSnapshot:
        """Replace every Pod, as draining the nodes would."""
        controllers = self.gateway.controllers
        controllers.run(controllers.snapshot.reconciled(deleted={pod.key for pod in controllers.snapshot.pods}))
        return controllers.snapshot

    def close(self) -> None:
        """End the workstation, and leave the control plane."""
        self._terminal.close()
        self._ledger.file.close()
        self._membership.close()
