"""Faults that no stored object shows, since they lie between the objects and the programs or Pods that run."""

from netarena_gym.envs.k8s.faults.base import spliced
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault
from netarena_gym.envs.k8s_incident.model.objects import ConfigMap, Deployment
from netarena_gym.envs.k8s_incident.model.programs import Dependency
from netarena_gym.envs.k8s_incident.site.addresses import ENDINGS
from netarena_gym.envs.k8s_incident.site.policies import SIDE_PORTS
from netarena_gym.envs.k8s_incident.task import ClusterFault


def holding(deployment: Deployment, call: Dependency, address: str) -> ClusterFault:
    """Return the fault by which one Pod's program still calls an address that it resolved long ago."""
    also = tuple((deployment.key, category) for category in ("dns", "config"))
    return fault("pods", deployment, deployment, seen_in="pods", held={call.variable: address}, also=also)


def other_name(scene: ClusterScene, call: Dependency) -> str:
    """Return a name that another program might have for a call's variable."""
    stem, _, ending = call.variable.rpartition("_")
    return f"{stem}_{scene.rng.choice([other for other in ENDINGS if other != ending])}"


def with_renamed_key(source: ConfigMap, old: str, new: str) -> ConfigMap:
    """Return a ConfigMap in which one key has another name."""
    return source.but(data={new if key == old else key: value for key, value in source.data.items()})


class _RuntimeKind(ClusterFaultKind):
    """A fault that takes logs, `exec` or a look at the Pods themselves."""

    family = "runtime"


class ProgramReadsOtherVariable(_RuntimeKind, name="program_reads_other_variable"):
    """A Deployment has a right address in a variable whose name its program no longer reads."""

    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        for each, call in scene.calls():
            old = other_name(scene, call)
            for index, variable in enumerate(each.variables):
                if variable.name == call.variable and not variable.config_map:
                    variables = spliced(each.variables, index, variable.but(name=old))
                    yield fault("config", each, each.but(variables=variables), may_stay=True)
            if each.env_from and (source := scene.source_of(each, call)) and old not in source.data:
                yield fault("config", source, with_renamed_key(source, call.variable, old), may_stay=True)


class SidePortMoved(_RuntimeKind, name="side_port_moved"):
    """A program serves its metrics or its admin page on another port than its Deployment declares under that name."""

    is_silent = True
    weight = 5

    def propose(self, scene: ClusterScene) -> Proposals:
        for each in scene.deployments():
            for index, port in scene.shuffled(e for e in enumerate(each.ports) if e[1].name in SIDE_PORTS):
                usual = [number for number in SIDE_PORTS[port.name or ""] if number != port.container_port]
                ports = spliced(each.ports, index, port.but(container_port=scene.rng.choice(usual)))
                yield fault("pods", each, each.but(ports=ports), may_stay=True)


class SidePortsSwapped(_RuntimeKind, name="side_ports_swapped"):
    """The names of a workload's metrics port and admin port are swapped, so policies open each to the other's users."""

    is_silent = True

    def propose(self, scene: ClusterScene) -> Proposals:
        swapped = dict(zip(SIDE_PORTS, reversed(SIDE_PORTS), strict=True))
        for each in (e for e in scene.deployments() if swapped.keys() <= {port.name for port in e.ports}):
            numbers = {port.name: port.container_port for port in each.ports}
            ports = (p.but(container_port=numbers[swapped[p.name]]) if p.name in swapped else p for p in each.ports)
            yield fault("pods", each, each.but(ports=tuple(ports)), may_stay=True)


class ProgramHoldsFormerAddress(_RuntimeKind, name="program_holds_former_address"):
    """One Pod's program resolved an external host before that moved, and still calls its former address."""

    is_silent = True
    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        former = {host.name: str(host.former_address) for host in scene.site.externals if host.former_address}
        confined = scene.inventory.permits(scene.cluster.policies, "egress", ())
        for each, call in scene.calls():
            if call.target in former and each.key not in confined:
                yield holding(each, call, former[call.target])


class ProgramHoldsStagingAddress(_RuntimeKind, name="program_holds_staging_address"):
    """One Pod's program resolved a name while that led to staging, and still gets its answers from there."""

    is_silent = True
    weight = 6

    def propose(self, scene: ClusterScene) -> Proposals:
        for each, call in scene.calls():
            if (copy := scene.copy_of(call)) and (each.key, copy.key) in scene.simulator.access.flows:
                yield holding(each, call, copy.key)


class ProgramHoldsOldAddress(_RuntimeKind, name="program_holds_old_address"):
    """One Pod's program resolved a Service's name once, and the Service has had a new ClusterIP since."""

    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        for each, call in (pair for pair in scene.calls() if not pair[1].is_external):
            yield holding(each, call, f"10.96.0.{scene.rng.randint(200, 250)}")
