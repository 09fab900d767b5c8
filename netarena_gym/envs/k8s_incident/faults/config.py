"""Faults in the addresses that programs read from their variables, and in the ConfigMaps that fill those."""

from collections.abc import Iterator

from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault
from netarena_gym.envs.k8s_incident.model.objects import Deployment, EnvVariable
from netarena_gym.envs.k8s_incident.model.programs import Dependency
from netarena_gym.envs.k8s_incident.site.resolvers import host_in
from netarena_gym.envs.k8s_incident.task import ClusterFault, RepairStage


def with_host(address: str, host: str) -> str:
    """Return an address with another host in it."""
    return f"{'http://' * address.startswith('http://')}{host}:{address.rpartition(':')[2]}"


def wrong_address(scene: ClusterScene, deployment: Deployment, call: Dependency) -> str:
    """Return a plausible address that does not lead to a dependency: a wrong port, name or namespace."""
    address = scene.address(deployment, call)
    name, dot, domain = host_in(address).partition(".")
    ports = [port.container_port for each in scene.deployments() if each.key == call.target for port in each.ports[:1]]
    port = next((number for number in ports if number != call.port), scene.sampler.near(call.port))
    ways = [f"{address.rpartition(':')[0]}:{port}"] * 2
    ways.append(with_host(address, f"{name}{scene.rng.choice(['-v2', '-old', '-primary'])}{dot}{domain}"))
    others = [each.namespace for each in scene.deployments() if not call.target.startswith(f"{each.namespace}/")]
    ways += [with_host(address, f"{name}.{others[0]}")] * 2 if others and not (call.is_external or call.alias) else []
    return scene.rng.choice(ways)


def pending(scene: ClusterScene, deployment: Deployment, call: Dependency) -> ClusterFault:
    """Return the fault of a wrong address that is stored in a ConfigMap, and that no Pod has read yet."""
    address = wrong_address(scene, deployment, call)
    return scene.readdressed(deployment, call, address, seen_in="store", stage=RepairStage.PREPARE)


def calls_in_config_maps(scene: ClusterScene) -> Iterator[tuple[Deployment, Dependency]]:
    """Yield the calls whose address is in a ConfigMap."""
    return (pair for pair in scene.calls() if scene.source_of(*pair))


class WrongAddressInVariable(ClusterFaultKind, name="wrong_address_in_variable"):
    """A Deployment's variable has the wrong name, namespace or port of a dependency."""

    family = "config"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        inline = (pair for pair in scene.calls() if not scene.source_of(*pair))
        return (scene.readdressed(*pair, wrong_address(scene, *pair)) for pair in inline)


class WrongAddressInConfigMap(ClusterFaultKind, name="wrong_address_in_config_map"):
    """A ConfigMap has a wrong address, and correcting it has no effect until its Pods are restarted."""

    family = "config"

    def propose(self, scene: ClusterScene) -> Proposals:
        return (scene.readdressed(*pair, wrong_address(scene, *pair)) for pair in calls_in_config_maps(scene))


class ConfigKeyMissing(ClusterFaultKind, name="config_key_missing"):
    """A ConfigMap's key was renamed, so a container that refers to it cannot be created."""

    family = "config"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        for deployment, call in scene.calls():
            if not deployment.env_from and (source := scene.source_of(deployment, call)):
                renamed = call.variable.rpartition("_")[0] + scene.rng.choice(["_URL", "_HOST"])
                data = {renamed if key == call.variable else key: value for key, value in source.data.items()}
                yield fault("config", source, source.but(data=data), may_stay=True)


class ShortNameInWrongNamespace(ClusterFaultKind, name="short_name_in_wrong_namespace"):
    """A dependency in another namespace is called by its short name, which the search path does not find."""

    family = "config"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        for deployment, call in scene.calls():
            namespace, _, name = call.target.partition("/")
            if name and not call.alias and namespace != deployment.namespace:
                yield scene.readdressed(
                    deployment, call, with_host(scene.address(deployment, call), name), may_stay=True
                )


class AddressOfStaging(ClusterFaultKind, name="address_of_staging"):
    """An address leads to the staging copy of a dependency, which answers as if it were the real one."""

    family = "config"

    def propose(self, scene: ClusterScene) -> Proposals:
        for deployment, call in scene.calls():
            if copy := scene.copy_of(call):
                address = with_host(scene.address(deployment, call), f"{copy.name}.{copy.namespace}")
                yield scene.readdressed(deployment, call, address)


class OldClusterIp(ClusterFaultKind, name="old_cluster_ip"):
    """An address is the ClusterIP that a Service had before it was made anew."""

    family = "config"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        for deployment, call in (pair for pair in scene.calls() if not pair[1].is_external):
            old = f"10.96.{scene.rng.randint(2, 9)}.{scene.rng.randint(10, 250)}"
            yield scene.readdressed(deployment, call, with_host(scene.address(deployment, call), old))


class VariableShadowsConfigMap(ClusterFaultKind, name="variable_shadows_config_map"):
    """The ConfigMap is right, and a Deployment's own variable of the same name takes precedence."""

    family = "config"

    def propose(self, scene: ClusterScene) -> Proposals:
        for each, call in (pair for pair in scene.calls() if pair[0].env_from):
            shadow = EnvVariable(name=call.variable, value=wrong_address(scene, each, call))
            yield fault("config", each, each.but(variables=(*each.variables, shadow)))


class StalePods(ClusterFaultKind, name="stale_pods"):
    """A ConfigMap has been corrected, and its Pods still run with the old address."""

    family = "config"

    def propose(self, scene: ClusterScene) -> Proposals:
        for pair in calls_in_config_maps(scene):
            yield scene.readdressed(*pair, wrong_address(scene, *pair), seen_in="pods")


class PendingConfig(ClusterFaultKind, name="pending_config"):
    """A ConfigMap has a wrong address that no Pod has read yet, so all works until the next restart."""

    family = "config"

    def propose(self, scene: ClusterScene) -> Proposals:
        return (pending(scene, *pair) for pair in calls_in_config_maps(scene))
