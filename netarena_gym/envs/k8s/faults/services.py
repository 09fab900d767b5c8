"""Services that lead to the wrong place."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.faults.base import FaultKind, Scene, spliced
from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.task import Fault


def _services(scene: Scene) -> list[Service]:
    """None where faults must hide one another: a Service's symptoms are its own."""
    return [] if scene.focus else scene.shuffled(each for each in scene.app.services if each.selector)


class WrongServiceSelector(FaultKind, name="wrong_service_selector"):
    """A Service selects no Pods, another workload's, or too many."""

    family = "services"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for service in _services(scene):
            key, value = scene.rng.choice(sorted(service.selector.items()))
            other = scene.rng.choice(scene.app.workloads).labels
            wrong = [{**service.selector, key: scene.mistyped(value)}, {**service.selector, "version": "v2"}]
            wrong += [{**service.selector, key: other[key]}] if key in other else []
            backends = scene.inventory.selected_by(service)
            wrong += [{name: text} for backend in backends[:1] for name, text in backend.labels.items() if name != key]
            yield Fault(right=service, wrong=service.but(selector=scene.rng.choice(wrong)))


class WrongTargetPort(FaultKind, name="wrong_target_port"):
    """A Service's `targetPort` is not the port that its Pods listen on."""

    family = "services"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for service in _services(scene):
            for index, port in scene.shuffled(enumerate(service.ports)):
                near = scene.near(port.target) if isinstance(port.target, int) else "web"
                target = scene.rng.choice([near, port.port]) if port.port != port.target else near
                wrong = service.but(ports=spliced(service.ports, index, port.but(target_port=target)))
                yield Fault(right=service, wrong=wrong)
