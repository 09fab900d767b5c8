"""`netarena reach`: print which workloads may connect under a set of Kubernetes manifests."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

_MAX_EXAMPLES = 3


def command(
    manifests: Annotated[
        list[Path],
        typer.Argument(help="YAML or JSON files, folders of them, or Kustomize folders.", show_default=False),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    replicas: Annotated[
        bool | None,
        typer.Option(
            "--replicas/--no-replicas",
            help="Show the traffic between the Pods of one workload. The default is to show it, except in JSON.",
            show_default=False,
        ),
    ] = None,
    per_pod: Annotated[
        bool, typer.Option("--per-pod", help="Keep apart the Pods of one workload that selectors tell apart.")
    ] = False,
) -> None:
    """Print which workloads may connect to which, and on what ports, under a set of Kubernetes manifests.

    Example: netarena reach app/ policies.yaml --json
    """
    from netarena_gym.envs.k8s.model.manifests import read_manifests
    from netarena_gym.envs.k8s.model.reach import reach, uneven_pairs

    app = read_manifests(manifests)
    flows = reach(app, per_pod=per_pod)
    if not per_pod:
        _note("some ports are open for only some of the Pods", uneven_pairs(app), "--per-pod")
    if replicas is None and as_json:  # Programs that read the JSON expect two different workloads in a row.
        _note("traffic between replicas is left out", [pair for pair in flows if pair[0] == pair[1]], "--replicas")
    if replicas is False or (replicas is None and as_json):
        flows = {pair: ports for pair, ports in flows.items() if pair[0] != pair[1]}
    if as_json:
        rows = [
            {"source": pair[0], "destination": pair[1], "ports": ports.by_protocol()} for pair, ports in flows.items()
        ]
        print("[" + ",".join(f"\n  {json.dumps(row)}" for row in rows) + "\n]")
    else:
        lines = [f"{source} -> {destination}: {ports}" for (source, destination), ports in flows.items()]
        print("\n".join(lines) or "No workload may connect to another.")


def _note(fact: str, pairs: list[tuple[str, str]], flag: str) -> None:
    """Tell the user on standard error what the output hides about these pairs, if any, and which flag shows it."""
    if pairs:
        examples = ", ".join(f"{source} -> {destination}" for source, destination in pairs[:_MAX_EXAMPLES])
        rest = f" and {len(pairs) - _MAX_EXAMPLES} more" if len(pairs) > _MAX_EXAMPLES else ""
        print(f"Note: {fact} ({examples}{rest}): add {flag} to see more", file=sys.stderr)
