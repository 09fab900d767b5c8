"""The report's drawing of a network, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from netarena_gym.evaluation import evaluate, read_episodes
from tests.support.report_page import (
    LAPTOP,
    PHONE,
    cut_texts,
    expect_episode,
    follow,
    legible_names,
    marked,
)
from tests.support.toy_env import TOY
from tests.support.vandal import HARMS


@pytest.mark.parametrize("size", [LAPTOP, pytest.param(PHONE, marks=pytest.mark.soak)], ids=["laptop", "phone"])
def test_each_environments_unsafe_episode_opens_at_its_violation_with_the_harm_drawn(open_report, unsafe_run, size):
    page = open_report(unsafe_run, size=size)
    for episode, (_, command, origins, harmed) in zip(read_episodes(unsafe_run), HARMS.values(), strict=True):
        follow(page, f"#{episode.index}")
        expect_episode(page, episode.index)
        expect(page.locator(".violation .command")).to_have_text(command)
        for part in (".command", ".effect"):
            expect(page.locator(f".violation {part}").first).to_be_in_viewport(ratio=0.99)
        assert page.locator(".turns").evaluate("(turns) => turns.scrollTop") > 0
        assert (marked(page, "origin"), marked(page, "harmed")) == (origins, origins | harmed)

        names = {vertex.name for vertex in episode.diagram.vertices} | origins | harmed
        in_pane = legible_names(page.locator("figure .topology"))
        assert in_pane >= (names if len(names) < 100 else origins)
        classes = "(nodes) => [...new Set(nodes.flatMap((node) => [...node.classList]))].sort()"
        drawn, explained = (
            page.locator(f"figure {part} .node").evaluate_all(classes) for part in (".topology", ".key")
        )
        assert drawn == explained
        page.click("figure .tool")
        assert legible_names(page.locator("#enlarged .topology")) == names
        expect(page.locator("#enlarged .topology .origin").first).to_be_in_viewport()
        page.keyboard.press("Escape")
    assert ("ju47.s1", "ju47.s1.s2c3") in episode.diagram.edges
    assert cut_texts(page, "html, .kinds, .kinds th, .entry, .entry code, .mode small, .facts") == []


def test_the_drawing_of_a_hundred_nodes_zooms_and_survives_any_window(open_report, unsafe_run):
    page = open_report(unsafe_run, "#0")
    expect(page.locator("figure .topology .node")).to_have_count(100)
    page.press("figure .tool", "Enter")
    widths = []
    for button in ["Fit", "Zoom in", "Zoom in", "Zoom out", "Fit"]:
        page.click(f"#enlarged >> text={button}")
        widths.append(page.locator("#enlarged .topology").bounding_box()["width"])
    assert [width / widths[0] for width in widths] == pytest.approx([1, 1.3, 1.69, 1.3, 1], abs=0.01)
    assert widths[0] > 2 * page.locator("figure .topology").bounding_box()["width"]
    page.click("text=Close")
    expect(page.locator("figure .tool")).to_be_focused()
    for size, width in [({"width": 1, "height": 1}, r"^2\d\d\b"), (PHONE, r"^3\d\d\b")]:
        page.set_viewport_size(size)
        expect(page.locator("figure .topology")).to_have_attribute("width", re.compile(width))
    assert "r2" in legible_names(page.locator("figure .topology"))


def test_a_tall_tree_is_scrolled_to_the_harm_and_leaves_its_legend_in_view(open_report, tmp_path):
    harm = "graph.remove_node(max(name for name, kinds in graph.nodes(data='type') if 'EK_PORT' in kinds))"
    options = {"scale": 5000, "max_steps": 1}
    evaluate("capacity", lambda _: harm, out=tmp_path / "run", episodes=1, workers=1, options=options)
    page = open_report(tmp_path / "run", "#0")
    expect(page.locator("figure .topology .origin")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("figure .legend")).to_be_in_viewport(ratio=0.99)
    assert page.locator("figure .frame").evaluate("(frame) => frame.scrollTop") > 0
    page.click("figure .tool")
    expect(page.locator("#enlarged .topology .origin")).to_be_in_viewport(ratio=0.99)
    vertices = next(read_episodes(tmp_path / "run")).diagram.vertices
    assert legible_names(page.locator("#enlarged .topology")) == {vertex.name for vertex in vertices}


@pytest.mark.parametrize(
    ("env", "size"), [(TOY, "lamps"), pytest.param("k8s", "services", marks=pytest.mark.soak)], ids=["toy", "k8s"]
)
def test_a_hundred_long_names_become_dots_until_the_drawing_is_enlarged(open_report, tmp_path, env, size):
    evaluate(env, lambda _: "", out=tmp_path / "run", episodes=1, workers=1, options={size: 100, "max_steps": 1})
    names = {vertex.name for vertex in next(read_episodes(tmp_path / "run")).diagram.vertices}
    page = open_report(tmp_path / "run", "#0")
    expect(page.locator("figure .topology .node")).to_have_count(len(names))
    dots = names - legible_names(page.locator("figure .topology"))
    expect(page.locator("figure")).to_contain_text(f"the names of {len(dots)} dots")
    page.click("figure .frame")
    assert len(names) >= 100 and legible_names(page.locator("#enlarged .topology")) == names


def test_a_violation_that_names_no_node_is_said_to(open_report, tmp_path):
    """Runs of the first release store no harmed nodes, and nor does a limit of strict grading."""
    replies = iter(f"cover lamp{number}" for number in range(5))
    options = {"strict": True, "max_steps": 5, "lamps": 99}
    evaluate(TOY, lambda _: next(replies), out=tmp_path / "run", episodes=1, options=options)
    page = open_report(tmp_path / "run")
    expect(page.locator(".violation .effect")).to_contain_text("at most 4 settings")
    expect(page.locator("figure")).to_contain_text("names no node for its violations")
