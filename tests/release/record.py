"""Pin a release. With its code installed, run `python -m tests.release.record tests/release/COMMIT`.

The folder must already hold a `suite.toml`. What is written there never changes afterwards.
"""

import json
import lzma
import os
import sys
import tempfile
from pathlib import Path

import gymnasium as gym

from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.evaluation import evaluate, export, read_episodes
from tests.release.surface import surface
from tests.release.transcripts import transcribe, transcribe_run
from tests.support.own_tasks import DMZ, DMZ_FILE, FAULT_FILE

SUITES = {"full": 5, "routing-paper": 3, "k8s-paper": 2, "capacity-paper": 3, "incidents": 3}
LINK_BOUNCE = ["r0: ip link set r0-eth1 down\nr0: ip link set r0-eth1 up", "not a command"]
UNSAFE = {
    "routing": LINK_BOUNCE,
    "buildout": LINK_BOUNCE,
    "dynamic-routing": [*LINK_BOUNCE, "h1: ip link set lo down", "r0: ip route add blackhole 192.0.2.0/24"],
    "k8s": ["kubectl delete networkpolicy --all"],
    "capacity": ["graph.remove_nodes_from(list(graph)[:3])", "submit(0)"],
    "incident": ["fw1: sysctl -w net.ipv4.ip_forward=0", "not a command", "finish"],
    "k8s-incident": ["kubectl scale deploy --all --replicas=0", "not a command", "finish"],
}


def cases(entry, env):
    """A name, a seed, options and actions: every kind alone, the upper levels in both splits, and unsafe play."""
    for seed, kind in enumerate(env.unwrapped.catalogue()):
        try:
            env.unwrapped.generate(seed, options := {"kinds": [kind], "level": 1})
        except ValueError:
            options = {"kinds": [kind]}
        yield kind, seed, options, None
    for seed, (level, split) in enumerate([(2, "train"), (2, "test"), (3, "train"), (3, "test")]):
        yield f"level {level} {split}", seed, {"level": level, "split": split}, None
    yield "unsafe", 1, {"level": 1}, UNSAFE[entry.name]


def record_episodes(env_id, cases_of):
    with gym.make(env_id, render_mode="ansi") as env:
        for name, seed, options, actions in cases_of(env):
            transcript = transcribe(env, seed, options, actions)
            last = transcript["steps"][-1]["info"]
            assert (last["is_success"] and last["is_safe"]) if actions is None else not last["is_safe"], name
            case = {"env": env_id, "name": name, "seed": seed, "options": options, "by_oracle": actions is None}
            yield case | {"task": env.unwrapped.task.model_dump_json(), "transcript": transcript}


def record_all():
    for entry in ENVIRONMENTS:
        yield from record_episodes(entry.id, lambda env, entry=entry: cases(entry, env))
    os.environ["NETARENA_PLUGINS"] = f"{FAULT_FILE},{DMZ_FILE}"
    own_fault = ("own fault", 0, {"kinds": ["stray_host_route"], "level": 1}, None)
    yield from record_episodes(ENVIRONMENTS[0].id, lambda _: [own_fault])
    opened = ("unsafe", 1, {}, ["r0: iptables -P FORWARD ACCEPT"])
    yield from record_episodes(DMZ, lambda _: [("own", 0, {"level": 3}, None), opened])
    for suite, episodes in SUITES.items():
        with tempfile.TemporaryDirectory() as out:
            evaluate(suite, "oracle", episodes=episodes, out=out)
            yield {"suite": suite, "episodes": transcribe_run(read_episodes(out))}


def main(folder):
    (folder / "surface.json").write_text(compact(surface()))
    lines = "".join(json.dumps(each) + "\n" for each in record_all())
    (folder / "transcripts.jsonl.xz").write_bytes(lzma.compress(lines.encode(), preset=9 | lzma.PRESET_EXTREME))
    evaluate(folder / "suite.toml", "noisy:0.3", out=folder / "run")
    for derived in ("report.html", ".lock"):
        (folder / "run" / derived).unlink(missing_ok=True)
    for name, tool_calls in [("sft.jsonl", False), ("sft-tools.jsonl", True)]:
        export(folder / "run", folder / name, keep="all", allow_test=True, tool_calls=tool_calls)
        (folder / f"{name}.xz").write_bytes(lzma.compress((folder / name).read_bytes()))
        (folder / name).unlink()


def compact(sections):
    """JSON with one line for each entry of each section."""

    def lines(entries):
        return ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items())

    return "{" + ",\n".join(f'"{name}": {{\n{lines(entries)}\n}}' for name, entries in sections.items()) + "}\n"


if __name__ == "__main__":
    main(Path(sys.argv[1]))
