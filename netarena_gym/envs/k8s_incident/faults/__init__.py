"""The kinds of Kubernetes incident. Importing a module registers the kinds in it."""

from netarena_gym.envs.k8s_incident.faults import (
    borrowed,
    canaries,
    config,
    hidden_traps,
    labels,
    latent,
    lookups,
    names,
    no_repair,
    pods,
    policies,
    runtime,
    services,
    traps,
)
from netarena_gym.envs.k8s_incident.faults.base import CATALOG

__all__ = [
    "CATALOG",
    "V0_KINDS",
    "borrowed",
    "canaries",
    "config",
    "hidden_traps",
    "labels",
    "latent",
    "lookups",
    "names",
    "no_repair",
    "pods",
    "policies",
    "runtime",
    "services",
    "traps",
]

V0_KINDS = tuple(sorted(CATALOG))
"""What `K8sIncident-v0` samples from by default. A later kind must be left out, so that seeds keep their tasks."""
