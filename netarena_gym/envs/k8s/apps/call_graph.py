"""The services of a made-up application, and which calls which."""

import random
from dataclasses import dataclass, field
from typing import Literal

from netarena_gym.envs.k8s.model.application import ContainerPort

Tier = Literal["edge", "backend", "data", "batch"]

_EDGES = ["gateway", "web", "storefront", "portal", "proxy", "frontend", "console"]
_DOMAIN_WORDS = """
accounts ads alerts assets auth billing bookings cart catalog chat checkout claims comments coupons delivery devices
dispatch documents email events exports feed fleet fraud geo identity images inventory invoices ledger loyalty maps
media members notify offers orders payments payouts pricing profiles quotes ranking ratings refunds reports returns
reviews routes rules search sessions shipping stock tax tickets tracking uploads users vendors wallet wishlist
"""
_DOMAINS = _DOMAIN_WORDS.split()
_SHARED = ["config", "flags", "discovery", "settings"]
_STORES = {"db": ("sql", (5432, 3306)), "cache": ("cache", (6379, 11211)), "queue": ("broker", (5672, 9092, 4222))}
_JOBS = ["worker", "cron", "importer", "indexer"]
_PORTS = {
    "http": (8080, 8000, 3000, 8081, 5000, 8888),
    "grpc": (50051, 9000, 7070, 5050, 9555),
    "api": (8443, 4000, 7000),
}
_SERVICE_PORTS = {"http": (80,), "grpc": (443, 80, 9090), "api": (443, 80)}


@dataclass(eq=False)
class Member:
    """The plan of one service or batch job in a generated application's call graph. A batch job has no port."""

    name: str
    tier: Tier
    port: ContainerPort | None = None
    service_port: int = 0
    stream_ports: tuple[ContainerPort, ...] = ()
    """A run of consecutive ports that its callers use too."""
    callers: list["Member"] = field(default_factory=list)
    closed_to: tuple[Tier, ...] = ()
    """Set for a shared service, such as configuration, which every member outside these tiers calls."""


def call_graph(rng: random.Random, size: int) -> list[Member]:
    """Return `size` members in four tiers: edge gateways, backends, data stores and batch jobs."""
    edges = [_server(rng, name, "edge") for name in rng.sample(_EDGES, 1 + size // 40)]
    stores, jobs = max(1, size // 5), max(1, size // 9)
    backends = [_server(rng, name, "backend") for name in _backend_names(rng, size - len(edges) - stores - jobs)]
    for index, backend in enumerate(backends):
        above = [*edges, *backends[:index]]
        backend.callers = rng.sample(above, min(len(above), rng.choice([1, 1, 2, 2, 3])))
    members = [*edges, *backends]
    for owner in rng.sample(backends, stores):
        members.append(_store(rng, owner, backends))
    for owner in rng.sample(backends, jobs):
        job = Member(f"{owner.name}-{rng.choice(_JOBS)}", "batch")
        for callee in dict.fromkeys([owner, rng.choice([m for m in members if m.tier in ("backend", "data")])]):
            callee.callers.append(job)
        members.append(job)
    for backend in rng.sample(backends, rng.choice([0, 1, 1]) + size // 30):
        first, protocol = rng.randrange(20000, 40000, 100), rng.choice(["TCP", "UDP"])
        run = range(first, first + rng.randint(3, 4))
        backend.stream_ports = tuple(ContainerPort(container_port=n, protocol=protocol) for n in run)  # type: ignore[arg-type]
    if rng.random() < 0.6:
        shared = backends[-1]
        shared.name = rng.choice(_SHARED)
        shared.closed_to = rng.choice([("data",), ("data", "edge"), ("batch", "data")])
        shared.callers = [m for m in members if m.tier not in shared.closed_to and m is not shared]
    return members


def _backend_names(rng: random.Random, count: int) -> list[str]:
    """Return distinct names for backends, in one naming style, with a second ending where many are needed."""
    endings = rng.sample(["", "", "-api", "-svc", "service"], 1)
    if count > len(_DOMAINS) // 2:
        endings.append("-core")
    return rng.sample([domain + ending for domain in _DOMAINS for ending in endings], count)


def _server(rng: random.Random, name: str, tier: Tier) -> Member:
    """Return a member that serves HTTP, gRPC or an API on a typical port."""
    kind = "http" if tier == "edge" else rng.choice(list(_PORTS))
    number = rng.choice(_PORTS[kind])
    service_port = rng.choice([number, rng.choice(_SERVICE_PORTS[kind]), rng.choice(_SERVICE_PORTS[kind])])
    return Member(name, tier, ContainerPort(name=kind, container_port=number), service_port)


def _store(rng: random.Random, owner: Member, backends: list[Member]) -> Member:
    """Return a database, cache or queue that `owner`, and perhaps one more backend, calls."""
    kind = rng.choice(list(_STORES))
    port_name, numbers = _STORES[kind]
    port = ContainerPort(name=port_name, container_port=rng.choice(numbers))
    callers = list(dict.fromkeys([owner, rng.choice([owner, rng.choice(backends)])]))
    return Member(f"{owner.name}-{kind}", "data", port, port.container_port, callers=callers)
