"""Capacity planning: what a reset and a step cost, against one `copy.deepcopy` of the graph, and at ten times the size.

    python benchmarks/capacity.py [model | generated]

The model is Google's example, which is measured if it lies in ../shared/data/malt.
"""

import copy
import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
from support.processes import family
from support.timing import milliseconds

import netarena_gym  # noqa: F401
from netarena_gym.envs.capacity.messages import columns
from netarena_gym.envs.capacity.topology import Packed
from netarena_gym.envs.capacity.workspace import Workspace

EXAMPLE_MODEL = Path(__file__).resolve().parents[2] / "shared/data/malt/malt-example-final.textproto"
SIZE = 5493
EPISODES = 30
READ = """print(sum(data.get("physical_capacity_bps", 0) for _, data in graph.nodes(data=True)))"""


def resident_mib(pid: int) -> float:
    """The peak of a process, and of each of its descendants, summed."""
    lines = (line for member in family(pid) for line in Path(f"/proc/{member}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024


def measure(options: dict[str, object]) -> dict[str, float]:
    """Means over episodes of every level and both splits. A changing step is a solution's last, graded and all."""
    times: dict[str, list[float]] = {"reset": [], "reading step": [], "changing step": []}
    with gym.make("NetArena/CapacityPlanning-v0") as env:
        if "model" in options:
            times["load"] = [milliseconds(lambda: Packed.from_file(Path(str(options["model"]))).fabric())]
        env.reset(seed=0, options=options)
        for seed in range(1, EPISODES + 1):
            split = ("train", "test")[seed % 2]
            times["reset"].append(milliseconds(env.reset, seed=seed, options={**options, "split": split}))
            times["reading step"].append(milliseconds(env.step, READ))
            elapsed = milliseconds(env.step, env.unwrapped.solution()[-1])
            assert env.step(READ)[4]["is_success"]
            if any(operation.family not in ("question", "analysis") for operation in env.unwrapped.task.operations):
                times["changing step"].append(elapsed)
        memory = resident_mib(os.getpid())
        graph = Workspace(**columns(env.unwrapped.task.topology.fabric())).graph
    gc.collect()
    gc.freeze()  # So that the baseline's collections do not pay for this process's other objects.
    deepcopy = statistics.median(milliseconds(copy.deepcopy, graph) for _ in range(3 if len(graph) > 10_000 else 9))
    means = {name: statistics.mean(values) for name, values in times.items()}
    return {"nodes": len(graph), "deepcopy": deepcopy, **means, "memory": memory}


def report(title: str, options: dict[str, object]) -> dict[str, float]:
    """Each size is measured in a process of its own, so that its memory is its own."""
    output = subprocess.check_output([sys.executable, __file__, "--measure", json.dumps(options)])
    figures: dict[str, float] = json.loads(output)
    print(f"\n{title}: {figures['nodes']:,} nodes, deepcopy {figures['deepcopy']:.0f} ms")
    for name, target in [("reading step", 0.5), ("changing step", 1), ("reset", 1)]:
        ratio = figures[name] / figures["deepcopy"]
        print(f"  {name:14}{figures[name]:7.1f} ms  {ratio:.2f} deepcopies (at most {target})")
    if "load" in figures:
        print(f"  {'load':14}{figures['load']:7.1f} ms, once")
    print(f"  {'memory':14}{figures['memory']:7.1f} MiB")
    return figures


def compare(title: str, small_options: dict[str, object], large_options: dict[str, object]) -> None:
    small, large = report(title, small_options), report("ten times the size", large_options)
    growth = (f"{name} {large[name] / small[name]:.1f}" for name in small if name not in ("nodes", "deepcopy"))
    print(f"  growth (at most 12): {', '.join(growth)}")


def compare_models(model: Path) -> None:
    with tempfile.NamedTemporaryFile("w") as tenfold:
        tenfold.writelines(model.read_text().replace('name: "', f'name: "site{number}.') for number in range(10))
        tenfold.flush()
        compare("the example model", {"model": str(model)}, {"model": tenfold.name})


def compare_generated() -> None:
    compare("a new generated fabric at each reset", {"scale": SIZE}, {"scale": 10 * SIZE})


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--measure", options]:
            print(json.dumps(measure(json.loads(options))))
        case ["model"]:
            compare_models(EXAMPLE_MODEL)
        case ["generated"]:
            compare_generated()
        case []:
            if EXAMPLE_MODEL.exists():
                compare_models(EXAMPLE_MODEL)
            compare_generated()
        case _:
            sys.exit(__doc__)
