"""The address plan, as a file on every node. It says what is meant to be, and nothing of routes or rules."""

from netarena_gym.envs.routing.task import RoutingTask

INVENTORY_PATH = "/etc/inventory"


def inventory_lines(task: RoutingTask) -> list[str]:
    lines = [
        f"{segment.name} {segment.subnet}: " + ", ".join(f"{port.dev} {segment.cidr(port)}" for port in segment.ports)
        for segment in task.segments
    ]
    for intent in task.intents:
        if intent.port:
            public = f" published at {intent.published_address}:{intent.published_port}"
            lines.append(
                f"service {intent.target} {intent.protocol}/{intent.port}{public * bool(intent.published_address)}"
            )
    return list(dict.fromkeys(lines))
