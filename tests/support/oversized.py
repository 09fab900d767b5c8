"""Inputs that are past a limit, each with how a user gives it and what its refusal says."""

import os
import sys
from pathlib import Path
from unittest import mock

import gymnasium as gym

from netarena_gym.cli.main import main

MIB = 2**20
PLAY = ["--agent", "oracle", "--episodes", "1", "--out"]


def netarena(*arguments):
    with mock.patch.object(sys, "argv", ["netarena", *map(str, arguments)]):
        main()


def reset_with(name, value):
    with gym.make("NetArena/RoutingMisconfig-v0") as env:
        env.reset(options={name: value})


def in_a_run(name):
    def read(path):
        (path.parent / "episodes.jsonl").touch()
        path.replace(path.parent / name)
        netarena("replay", path.parent, 0)

    return read


def through_kustomize(path):
    (path.parent / "kustomization.yaml").write_text(f"resources: [{path.name}]")
    netarena("reach", path.parent)


def as_actions(path):
    from netarena_gym.cli import play

    with path.open() as lines, mock.patch.object(sys, "stdin", lines):
        play._ask()


READERS = {
    "topology": lambda path: netarena("play", "dynamic-routing", "-o", f"topology={path}"),
    "model": lambda path: netarena("play", "capacity", "-o", f"model={path}"),
    "manifest": lambda path: netarena("reach", path),
    "kustomization": through_kustomize,
    "suite": lambda path: netarena("eval", path, *PLAY, path.parent / "run"),
    "option": lambda path: netarena("play", "routing", "-o", f"routers={path.read_text()}"),
    "extra body": lambda path: netarena("eval", "routing", "--extra-body", path.read_text(), *PLAY, path.parent),
    "task": lambda path: reset_with("task", path.read_bytes()),
    "snapshot": lambda path: reset_with("snapshot", path.read_bytes()),
    "run.json": in_a_run("run.json"),
    "episodes": in_a_run("episodes.jsonl"),
    "actions": as_actions,
}


def text(make):
    return lambda path: path.write_text(make())


def numbered(start, line, count, end=""):
    return text(lambda: start + "".join(line.replace("N", str(number)) for number in range(count)) + end)


def zeros(mebibytes):
    return lambda path: (path.touch(), os.truncate(path, mebibytes * MIB))


def device(path):
    path.symlink_to("/dev/zero")


def folder_of(files, mebibytes):
    def write(path):
        path.mkdir()
        for number in range(files):
            zeros(mebibytes)(path / f"{number}.yaml")

    return write


def aliases():
    lines = (f"x{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10))
    return f"x0: &a0 [a]\n{''.join(lines)}topology: *a9\n"


def entities():
    lines = (f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    return f'<!DOCTYPE graphml [<!ENTITY e0 "ha">{"".join(lines)}]><graphml>&e9;</graphml>'


def one_entity():
    return f'<!DOCTYPE graphml [<!ENTITY e "{"a" * 100_000}">]><graphml>{"&e;" * 100_000}</graphml>'


DEEP, ALIASES, DEVICE = "nested too deeply", "aliases expand to more than 1,000,000", "a device or a socket"
ENTITY = 'entity { id { kind: EK_RACK name: "rN" } }\n'
CASES = {
    ("topology", "200 MiB"): (zeros(200), "larger than 16 MiB"),
    ("topology", "260,000 nodes of GML"): (numbered("graph [", "node [ id N ]\n", 260_000, "]"), "5,000 nodes"),
    ("topology", "edges of GML"): (numbered("graph [", "edge [ source 0 target N ]", 30_000, "]"), "20,000 edges"),
    ("topology", "values of GML"): (text(lambda: "graph [" + "a 1 " * 4_000_000), "200,000 values"),
    ("topology", "deep GML"): (text(lambda: "graph [ " * 100_000), DEEP),
    ("topology", "260,000 nodes of GraphML"): (numbered("<graphml>", '<node id="N"/>', 260_000), "200,000 values"),
    ("topology", "deep XML"): (text(lambda: "<a>" * 100_000), DEEP),
    ("topology", "nested entities"): (text(entities), "is not plain text"),
    ("topology", "a repeated entity"): (text(one_entity), "entities may expand"),
    ("topology", "260,000 nodes of YAML"): (numbered("topology:\n nodes:\n", "  rN:\n", 260_000), "200,000 values"),
    ("topology", "19,000 nodes of YAML"): (numbered("topology:\n nodes:\n", "  rN:\n", 19_000), "5,000 nodes"),
    ("topology", "deep YAML"): (text(lambda: "topology: " + "[" * 10_000), DEEP),
    ("topology", "aliases"): (text(aliases), ALIASES),
    ("topology", "a device"): (device, DEVICE),
    ("topology", "a pipe"): (os.mkfifo, "a pipe, which can be read only once"),
    ("model", "200 MiB"): (zeros(200), "larger than 64 MiB"),
    ("model", "260,000 nodes"): (numbered("", ENTITY, 260_000), "line 55001: a model has at most 55,000 nodes"),
    ("model", "deep"): (text(lambda: "a{" * 30 * MIB), "nested more than 100 deep"),
    ("model", "a long list"): (text(lambda: "entity { a: [" + "1," * 10 * MIB), "more than 100,000 values"),
    ("model", "a device"): (device, DEVICE),
    ("model", "a pipe"): (os.mkfifo, "a pipe to which nothing is written"),
    ("manifest", "200 MiB"): (zeros(200), "larger than 64 MiB"),
    ("manifest", "a folder of 200 MiB"): (folder_of(20, 10), "larger than 64 MiB in all"),
    ("manifest", "many files"): (folder_of(20_001, 0), "more than 20,000 manifest files"),
    ("manifest", "many values"): (text(lambda: "- a\n" * 15 * MIB), "2,000,000 values"),
    ("manifest", "many values of JSON"): (text(lambda: '{"a": [' + "[]," * 20 * MIB), "2,000,000 values"),
    ("manifest", "deep"): (text(lambda: "- " * 10_000), DEEP),
    ("manifest", "deep JSON"): (text(lambda: '{"a":' * 300 + "1" + "}" * 300), DEEP),
    ("manifest", "aliases"): (text(aliases), ALIASES),
    ("manifest", "aliases of a text"): (text(lambda: f"a: &a {'x' * MIB}\nb: [{'*a,' * 1000}]"), ALIASES),
    ("manifest", "a device"): (device, DEVICE),
    ("manifest", "a pipe"): (os.mkfifo, "a pipe to which nothing is written"),
    ("kustomization", "aliases"): (text(aliases), ALIASES),
    ("kustomization", "200 MiB"): (zeros(200), "larger than 64 MiB"),
    ("kustomization", "a pipe"): (os.mkfifo, "a pipe or a device"),
    ("suite", "200 MiB"): (zeros(200), "larger than 0.5 MiB"),
    ("suite", "deep"): (text(lambda: "x = " + "[" * 2000 + "]" * 2000), DEEP),
    ("suite", "just too deep"): (text(lambda: "x = " + "[" * 200 + "]" * 200), DEEP),
    ("suite", "a dotted key"): (text(lambda: "a.'b' . " * 50_000 + "c = 1"), DEEP),
    ("suite", "a dotted table"): (text(lambda: "[" + "a." * 200_000 + "c]"), DEEP),
    ("suite", "a device"): (device, DEVICE),
    ("suite", "a pipe"): (os.mkfifo, "a pipe"),
    ("option", "deep"): (text(lambda: "[" * 100_000), DEEP),
    ("option", "just too deep"): (text(lambda: "[" * 201 + "]" * 201), DEEP),
    ("option", "many values"): (text(lambda: str([1] * 100_001)), "100,000 values"),
    ("extra body", "deep"): (text(lambda: '{"a":' * 500 + "1" + "}" * 500), DEEP),
    ("task", "100 MiB"): (zeros(100), "larger than 64 MiB"),
    ("task", "many values"): (text(lambda: '{"kinds": [' + "[]," * 20 * MIB), "2,000,000 values"),
    ("task", "deep"): (text(lambda: '{"kinds":' + "[" * 100_000), "recursion limit exceeded"),
    ("snapshot", "100 MiB"): (zeros(100), "larger than 64 MiB"),
    ("snapshot", "many values"): (text(lambda: '{"steps": [' + "{}," * 20 * MIB), "2,000,000 values"),
    ("snapshot", "deep"): (text(lambda: "[" * 100_000), DEEP),
    ("run.json", "200 MiB"): (zeros(200), "larger than 16 MiB"),
    ("run.json", "deep"): (text(lambda: "[" * 100_000), DEEP),
    ("run.json", "a device"): (device, DEVICE),
    ("run.json", "a pipe"): (os.mkfifo, "a pipe"),
    ("episodes", "a line of 1 GiB"): (zeros(1024), "line 1, is larger than 128 MiB"),
    ("episodes", "many values"): (text(lambda: '{"turns": [' + "{}," * 20 * MIB), "2,000,000 values"),
    ("episodes", "deep"): (text(lambda: '{"task":' + "[" * 100_000), "line 1, is nested too deeply"),
    ("actions", "a device"): (device, "larger than 1 MiB"),
}


def written(folder, case):
    """The path of a case's input, once it is in `folder`."""
    path = Path(folder) / "input.toml"
    CASES[case][0](path)
    return path


def refusal(case, path):
    """The message with which a case's input is refused."""
    try:
        READERS[case[0]](path)
    except (SystemExit, ValueError) as error:
        return str(error)
    raise AssertionError(f"{case} was accepted")
