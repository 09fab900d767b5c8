"""The main features of a cluster, which are sampled first and decide its split."""

import random
from dataclasses import dataclass
from typing import Literal, get_args

DefaultDeny = Literal["both", "ingress", "none"]
ConfigStyle = Literal["inline", "own", "shared"]

_SERVICES_AT_LEVEL = {1: (6, 10), 2: (8, 13), 3: (14, 20)}


@dataclass(frozen=True)
class ClusterLayout:
    """What sort of cluster a task has. Each namespace and each workload may still have a style of its own."""

    services: int
    namespaces: int
    """How many namespaces the application is spread over."""
    default_deny: DefaultDeny
    """What the main namespace denies by default."""
    config: ConfigStyle
    """Where most addresses are: in the Deployment, in a ConfigMap of its own, or in one for the namespace."""
    has_canaries: bool
    owns_dns: bool
    """Whether the agent may change `kube-system`."""

    @property
    def outline(self) -> str:
        """The features that decide the split."""
        canaries = "with" if self.has_canaries else "no"
        return f"{self.namespaces} namespaces, deny {self.default_deny}, {self.config} config, {canaries} canaries"


def sample_layout(rng: random.Random, level: int, services: int | None) -> ClusterLayout:
    """Sample a cluster's features, and its size if none is given."""
    return ClusterLayout(
        services=services or rng.randint(*_SERVICES_AT_LEVEL[level]),
        namespaces=rng.choice([1, 2, 2, 3, 3]),
        default_deny=rng.choice(["both", "both", "ingress", "none"]),
        config=rng.choice(get_args(ConfigStyle)),
        has_canaries=rng.random() < 0.7,
        owns_dns=rng.random() < 0.8,
    )
