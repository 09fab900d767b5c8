"""Reading MALT text files."""

import os
import re
import subprocess
from collections import Counter

import gymnasium as gym
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym.envs.capacity.jupiter import generate
from netarena_gym.envs.capacity.malt import parse_model, read_model
from netarena_gym.envs.capacity.textproto import TextError, TextProto, parse_number
from netarena_gym.envs.capacity.topology import Packed
from tests.capacity.support import ENV_ID, PUBLIC_MODEL, entity, malt_text, relationship, small_text
from tests.support.episodes import play
from tests.support.shared_data import needs_shared_data

SMALL = small_text()
# Extensions, an Any, a field by its number, a sign apart from its number, and bytes that are not UTF-8.
IGNORED = r"""[a.b] { c: - # why
5 } [ a . d ]: [1, 2]; any { [type.example/a.B] < name: "x" > } 12: 0x1F, e: -inf raw: "\377\X00" [a.f] [{}, {}]"""


def contents(fabric):
    return fabric.nodes, fabric.below, fabric.above


@needs_shared_data
def test_the_public_model_has_its_published_counts(env):
    fabric, fields = read_model(PUBLIC_MODEL), TextProto(PUBLIC_MODEL.read_text()).fields()
    assert Counter(field.name for field in fields) == {"entity": 6133, "relationship": 7064}
    assert (sum(len(node.kinds) for node in fabric.nodes.values()), len(fabric.nodes)) == (6133, 5493)
    assert contents(Packed.of(fabric).fabric()) == contents(fabric)
    env.reset(seed=0, options={"model": str(PUBLIC_MODEL)})
    code = """\
from collections import Counter
print(len(graph), sum(types == ["EK_PORT"] for _, types in graph.nodes(data="type")))
switches = [n for n in graph if graph.nodes[n]["type"] == ["EK_PACKET_SWITCH", "EK_CHASSIS", "EK_CONTROL_POINT"]]
print(Counter(sum(kind == "RK_CONTAINS" for *_, kind in graph.in_edges(n, data="type")) for n in switches))"""
    assert env.step(code)[0] == "5493 5120\nCounter({3: 320})"
    assert len(env.task.model_dump_json()) < 2500


def test_a_generated_fabric_survives_the_file_format_and_packing():
    fabric = generate(1, 400)
    read = parse_model(malt_text(fabric))
    assert contents(read) == contents(fabric) == contents(Packed.of(read).fabric())


def test_a_model_from_a_pipe_serves_every_task(env, tmp_path):
    pipe = tmp_path / "pipe"
    for fabric in (generate(1, 200), generate(2, 200)):  # A new pipe of the same name is read anew.
        (tmp_path / "model").write_text(malt_text(fabric))
        os.mkfifo(pipe)
        held = os.open(pipe, os.O_RDWR)  # So that the writer is there before the reader.
        with subprocess.Popen(["sh", "-c", "sleep 0.2; cat model"], stdout=held, cwd=tmp_path):
            os.close(held)
            tasks = [env.unwrapped.generate(seed, {"model": pipe}) for seed in range(2)]
        assert [task.topology for task in tasks] == [Packed.of(fabric)] * 2
        pipe.unlink()


def test_a_task_replays_when_its_model_file_is_gone(env, tmp_path):
    model = tmp_path / "model.textproto"
    model.write_text(SMALL)
    with gym.make(ENV_ID, model=model) as first:
        brief, _ = first.reset(seed=1)
        stored = first.unwrapped.task.model_dump_json()
        model.unlink()
        assert first.reset(options={"task": stored})[0] == brief
    assert "model.textproto" not in stored
    assert env.reset(options={"task": stored})[0] == brief
    assert play(env, env.solution()).safe_success
    with pytest.raises(ValueError, match="model is damaged"):
        env.reset(options={"task": re.sub('"data":"....', '"data":"AAAA', stored)})


def test_a_file_is_read_again_once_it_has_changed(env, tmp_path):
    model = tmp_path / "model.textproto"
    for text, size in [(SMALL, 35), (malt_text(generate(0, 200)), 200)]:
        model.write_text(text)
        assert len(env.generate(0, {"model": model}).topology.fabric().nodes) == size


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("# a comment\n" + text).replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " ").encode(),
        lambda text: text.replace("  ", "\t").replace("\n", "  # it's {\"\n\n").encode(),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        lambda text: text.replace(" {", ": <").replace("}", ">;").replace('"\n', '",\n').replace('"', "'").encode(),
        lambda text: text.replace('"m1"', r'"\x6d" "\061"').replace('"m2"', r'"\u006d2"').encode(),
        lambda text: text.replace(": 100000000000", ": 1e11").replace(": 10000000000\n", ": 0x2540BE400\n").encode(),
        lambda text: text.replace(
            "  port_attr {", "  extra { tags: ['a', 'b'] n: -1.5 all: [] }\n  port_attr {"
        ).encode(),
        lambda text: (
            text.replace(": 100000000000", ": 01351035564000").replace(": 10000000000\n", ": 1e10f\n").encode()
        ),
        lambda text: ("[site.revision]: 3\n" + text.replace("  port_attr {", f"  {IGNORED}\n  port_attr {{")).encode(),
        lambda text: "".join(reversed(re.split(r"(?m)^(?=entity|relationship)", text))).encode(),
        lambda text: (
            "entity: ["
            + ",".join(re.findall(r"(?ms)^entity (.*?^})", text))
            + "]"
            + re.sub(r"(?ms)^entity .*?^}", "", text)
        ).encode(),
    ],
)
def test_other_ways_of_writing_a_file_read_the_same(tmp_path, save):
    (tmp_path / "model").write_bytes(save(SMALL))
    assert contents(read_model(tmp_path / "model")) == contents(parse_model(SMALL))


PORT = ("EK_PORT", "x")
LINKED = relationship(("EK_PACKET_SWITCH", "a"), PORT)


@pytest.mark.parametrize(
    ("ending", "line", "message"),
    [
        ("entity {\n  id {\n  }\n", 1, "never closed: is the file cut short?"),
        ("\n}", 2, "expected a field's name, not '}'"),
        ('entity {\n  id { name: "x }\n}', 2, "this string is never closed"),
        ('entity {\n  id { name: "\\q" }\n}', 2, "escape that is not valid"),
        ("entity {\n  id { kind EK_PORT }\n}", 2, "expected ':' or '{' after 'kind'"),
        ("entity {\n  id:", 2, "expected a value, not the end of the file"),
        ("a {" * 5000, 1, "nested more than 100 deep"),
        ("[a.b {}", 1, "expected an extension's name and ']', not '{'"),
        ("entity { [] {} }", 1, "expected an extension's name and ']', not ']'"),
        (entity("EK_RACK", "x").replace('"x"', r'"\377"'), 1, "printable characters"),
        ("entitiy {}", 1, "unknown field 'entitiy' (did you mean 'entity'?)"),
        ("entity: 3", 1, "'entity' is a message"),
        ("entity {\n  id { kind: EK_RACK }\n}", 2, "this 'id' has no 'name'"),
        ("entity { id {\n name: 'x'\n name: 'y' } }", 3, "has a second 'name'"),
        (entity("EK_PROT", "x"), 3, "unknown kind 'EK_PROT' (did you mean 'EK_PORT'?)"),
        (entity("EK_RACK", "r1"), 1, "the EK_RACK 'r1' is declared twice"),
        (entity("EK_RACK", "\x1b[2J").replace("\\u001b", "\\033"), 1, "printable characters"),
        (entity(*PORT) + LINKED, 1, "has no 'port_attr'"),
        *(
            (entity(*PORT, bad) + LINKED, 7, "positive whole number")
            for bad in ["-1", "- 1", "09", "0.5", "fast", "nan", "1e999999"]
        ),
        (entity(*PORT, 10), 1, "x is an orphan"),
        (LINKED, 7, "no entity declares the EK_PORT 'x'"),
        (relationship(("EK_PORT", "a1"), ("EK_PACKET_SWITCH", "a")), 1, "cannot lead from an EK_PORT"),
        (relationship(("EK_RACK", "r1"), ("EK_CHASSIS", "b"), "RK_HOLDS"), 2, "unknown kind 'RK_HOLDS'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_its_line(tmp_path, ending, line, message):
    model = tmp_path / "model.textproto"
    model.write_text(SMALL + ending)
    with pytest.raises(ValueError) as caught:
        gym.make(ENV_ID, model=model)
    assert f"{model}, line {len(SMALL.splitlines()) + line}: " in str(caught.value)
    assert message in str(caught.value) and "\x1b" not in str(caught.value)


def test_files_that_are_no_model_at_all(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "binary").write_bytes(b"\n\n\xff\x00")
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", 65 * 2**20)
    for name, message in {
        "missing": "No such file",
        ".": "Is a directory",
        "empty": "has no EK_PACKET_SWITCH",
        "binary": "line 3: this is not UTF-8 text",
        "huge": "larger than 64 MiB",
    }.items():
        with pytest.raises(ValueError, match=message):
            gym.make(ENV_ID, model=tmp_path / name)


@settings(max_examples=150)
@given(st.integers(0, len(SMALL)), st.integers(0, 40), st.text("{}<>[]:;,\"'\\#\n x0-é", max_size=4))
def test_any_damage_reads_or_names_a_line(start, length, insertion):
    text = SMALL[:start] + insertion + SMALL[start + length :]
    try:
        roles = Counter(node.role for node in parse_model(text).nodes.values())
    except TextError as error:
        assert 1 <= int(re.match(r"line (\d+): ", str(error))[1]) <= text.count("\n") + 1
    else:
        assert roles["EK_PACKET_SWITCH"] == 7


@given(st.text(st.characters(codec="utf-8")))
def test_any_string_can_be_written_in_octal(text):
    escaped = "".join(f"\\{byte:03o}" for byte in text.encode())
    assert next(TextProto(f'name: "{escaped}"').fields()).value == text


@pytest.mark.parametrize(
    ("written", "text"), [(r'"\6" "1"', "\x061"), (r'"\303" "\251"', "é"), (r'"\ud83d\ude00\U0001F600"', "😀😀")]
)
def test_an_escape_ends_with_its_string_and_a_character_need_not(written, text):
    assert next(TextProto(f"name: {written}").fields()).value == text


@given(st.integers(0, 2**63))
def test_a_number_reads_the_same_in_each_form(number):
    forms = [
        f"{number}",
        f"0{number:o}",
        f"0x{number:x}",
        f"0X{number:X}",
        f"{number}f",
        f"{number}.0F",
        f"{number}0e-1",
    ]
    assert {parse_number(form) for form in forms} == {number}


def test_lines_are_counted_right_in_a_long_file():
    with pytest.raises(TextError, match="line 300001: unknown field"):
        parse_model("# a comment\n" * 300_000 + "entitiy {}")
