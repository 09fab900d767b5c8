"""Faults that make a Service lead to the wrong Pods or port."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.faults.base import AppSampler, FaultKind, spliced
from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.task import ObjectEdit


def _services(sampler: AppSampler) -> list[Service]:
    """Return the Services that have a selector, in random order.

    The list is empty when the generator wants a fault that hides an earlier one, which is when `sampler.focus` is set.
    A misrouted Service is a symptom of its own, so it can neither hide another fault nor be hidden.
    """
    return [] if sampler.focus else sampler.shuffled(each for each in sampler.app.services if each.selector)


class WrongServiceSelector(FaultKind, name="wrong_service_selector"):
    """A Service selects no Pods, another workload's, or too many."""

    family = "services"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield, for each Service, an edit that misspells, narrows, redirects or widens its selector."""
        for service in _services(sampler):
            key, value = sampler.rng.choice(sorted(service.selector.items()))
            other = sampler.rng.choice(sampler.app.workloads).labels
            wrong = [{**service.selector, key: sampler.mistyped(value)}, {**service.selector, "version": "v2"}]
            wrong += [{**service.selector, key: other[key]}] if key in other else []
            backends = sampler.inventory.selected_by(service)
            wrong += [{name: text} for backend in backends[:1] for name, text in backend.labels.items() if name != key]
            yield ObjectEdit(right=service, wrong=service.but(selector=sampler.rng.choice(wrong)))


class WrongTargetPort(FaultKind, name="wrong_target_port"):
    """A Service's `targetPort` is not the port that its Pods listen on."""

    family = "services"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield, for each port of each Service, an edit that gives it another `targetPort`."""
        for service in _services(sampler):
            for index, port in sampler.shuffled(enumerate(service.ports)):
                near = sampler.near(port.target) if isinstance(port.target, int) else "web"
                target = sampler.rng.choice([near, port.port]) if port.port != port.target else near
                wrong = service.but(ports=spliced(service.ports, index, port.but(target_port=target)))
                yield ObjectEdit(right=service, wrong=wrong)
