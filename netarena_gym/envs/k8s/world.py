"""The running cluster of one environment."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from netarena_gym.core.checks import Verdict
from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.world import Budget, Command, Outcome, World
from netarena_gym.envs.k8s.cluster.api import Api
from netarena_gym.envs.k8s.cluster.plane import ControlPlane
from netarena_gym.envs.k8s.cluster.policy_gateway import PolicyGateway
from netarena_gym.envs.k8s.cluster.policy_tenant import ClusterState, PolicyTenant
from netarena_gym.envs.k8s.cluster.programs import find_programs
from netarena_gym.envs.k8s.cluster.terminal import Terminal
from netarena_gym.envs.k8s.dataplane.verifier import ConnectivityVerifier, pod_addresses
from netarena_gym.envs.k8s.grader import K8sGrader
from netarena_gym.envs.k8s.strict.grader import StrictGrader
from netarena_gym.envs.k8s.task import K8sTask

CLUSTER_SERVICE = "netarena_gym.envs.k8s.dataplane.service:ClusterService"


class K8sWorld(World[K8sTask]):
    """One environment's cluster: its namespaces on the shared API server, and a worker with the Pods and the shell."""

    grader: K8sGrader
    strict: StrictGrader
    _verdict: Verdict
    """The verdict on the latest state."""

    def __init__(self) -> None:
        self._programs = find_programs()
        self._plane_stack = contextlib.ExitStack()
        self._terminal = Terminal(CLUSTER_SERVICE, self._programs["kubectl"])
        self.plane: ControlPlane | None = None

    def load(self, task: K8sTask) -> Verdict:
        """Install the broken application on the API server and in the Pods' network, and return the first verdict."""
        if not (self.plane and self.plane.alive):
            self._join_plane()
        self.grader = K8sGrader(task.app, task.faults)
        inventory = self.grader.inventory
        with ThreadPoolExecutor(1) as meanwhile:
            installed = meanwhile.submit(self._tenant.install, task.broken, pod_addresses(inventory))
            self._terminal.reset(task.app.home)
            self._verifier = ConnectivityVerifier(self._terminal.worker, inventory, task.id)
            self.strict = StrictGrader(task, self.grader)
            installed.result()
        self._gateway = PolicyGateway(self._tenant)
        return self._grade(self._tenant.state)

    def execute(self, command: Command, budget: Budget) -> Outcome:
        """Run a script in the agent's shell, and grade each state that its kubectl commands leave."""
        ran = self._terminal.run(command.text, budget, self._gateway.answer)
        if not (self.plane and self.plane.alive):
            raise EmulatorError("the Kubernetes control plane has died; call reset()")
        record = self._gateway.finish_command()
        verdicts = tuple(self._grade(state, confirm=state is record.states[-1]) for state in record.states)
        if record.writers and not verdicts:  # A write that changes nothing is not charged as a read.
            verdicts = (self._verdict,)
        return Outcome(
            output=ran["output"],
            verdicts=verdicts,
            broken_rules=tuple(record.forbidden),
            commands=max(ran["commands"], len(record.writers)),
            seconds=ran["seconds"],
        )

    def changed_settings(self) -> list[object]:
        """Return the policies and the Services, which are all that an agent can change."""
        return [*self._tenant.state.policies, *self._tenant.state.services]

    def close(self) -> None:
        self._terminal.close()
        self._plane_stack.close()

    def _join_plane(self) -> None:
        """Join the shared control plane as a new tenant, after leaving any that has died."""
        self._plane_stack.close()
        self.plane = self._plane_stack.enter_context(contextlib.closing(ControlPlane(self._programs)))
        api = self._plane_stack.enter_context(contextlib.closing(Api(self.plane)))
        self._tenant = PolicyTenant(api, self.plane.tenant)

    def _grade(self, state: ClusterState, confirm: bool = True) -> Verdict:
        """Grade a state of the cluster by exact comparison.

        With `confirm`, which is for the state that a command ends in, also enforce it and test it with packets.
        """
        assessment = self.grader.assess(*state)
        if confirm:
            address = self._gateway.normaliser.service_address
            services = {address(service.key): service for service in self.grader.graded_services(state.services)}
            self._verifier.confirm(state.policies, services, assessment.outside, assessment.flows)
        self._verdict = self.strict.completed(self.grader.verdict(assessment), assessment, state.services)
        return self._verdict
