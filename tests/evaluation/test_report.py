"""The report, in a real browser."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from netarena_gym.agents import EndpointError, make_agent
from netarena_gym.core.messages import FunctionCall, Reply
from netarena_gym.evaluation import evaluate, read_episodes
from netarena_gym.evaluation.summary import failure_mode
from tests.release.transcripts import RELEASES
from tests.support.report_page import (
    LAPTOP,
    PHONE,
    expect_episode,
    faint_or_tiny_texts,
    follow,
    legible_names,
    marked,
)
from tests.support.runs import netarena
from tests.support.toy_env import KINDS, TOY
from tests.support.vandal import HARMS

MARKUP = "</script></pre><img src=x onerror='document.title=1'><script>document.title=1</script><!-- {{ 7 * 7 }}"
TERMINAL_CODES = "\x1b[2J[bold red]x[/nothing]"


@pytest.fixture(scope="module", params=[1000, pytest.param(5000, marks=pytest.mark.soak)])
def toy_run(request, tmp_path_factory):
    """A long run, and its episodes. It has few kinds, so that a cell's episodes fill several pages of the list."""
    run, options = tmp_path_factory.mktemp("toy"), {"max_steps": 4, "lamps": 5, "kinds": KINDS[:10]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", lambda _: None)  # Thousands of them are slow on some disks.
        evaluate(TOY, "noisy:0.3", out=run, episodes=request.param, workers=1, options=options)
    return run, list(read_episodes(run))


def test_markup_stays_text(open_report, tmp_path):
    thinker = Reply(MARKUP, reasoning=MARKUP, tool_calls=(FunctionCall(name=MARKUP, arguments=TERMINAL_CODES),))
    replies = iter([MARKUP, f"say {MARKUP}", thinker, TERMINAL_CODES])

    def model(messages):
        if reply := next(replies, None):
            return reply
        raise EndpointError(MARKUP)

    agent = make_agent(model)
    agent.name = MARKUP
    evaluate(TOY, agent, out=tmp_path / "run", episodes=2, workers=1, options={"max_steps": 4})
    page = open_report(tmp_path / "run")
    expect(page.locator("h1")).to_contain_text(MARKUP)
    expect(page.locator(".notice li")).to_contain_text(MARKUP)
    expect(page.locator("pre.reply")).to_have_text([MARKUP, MARKUP, r"\x1b[2J[bold red]x[/nothing]"])
    expect(page.locator("pre.output").first).to_have_text(MARKUP)
    expect(page.locator("pre.reasoning")).to_have_text(MARKUP)
    expect(page.locator("pre.calls")).to_contain_text(rf"{MARKUP}(\x1b[2J")
    assert page.locator("img").count() == 0
    follow(page, f"#1?kind={MARKUP}")
    expect(page.locator("#episode pre")).to_have_text(f"endpoint: {MARKUP}")
    expect(page.locator("#ignored")).to_contain_text(MARKUP)
    assert page.title().startswith(f"{MARKUP} on ") and page.locator("img").count() == 0


def fails_in_colour(messages):
    raise EndpointError(TERMINAL_CODES)


def test_terminal_codes_stay_text(tmp_path):
    agent = make_agent(fails_in_colour)
    agent.name = TERMINAL_CODES
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("netarena_gym.agents.make_agent", lambda *_, **__: agent)
        finished = netarena("eval", TOY, "--agent", "any", "--episodes", 1, "--out", tmp_path)
    for text in finished:
        assert r"\x1b[2J[bold red]x[/nothing]" in text and "\x1b[2J" not in text


def test_thousands_of_episodes_can_be_filtered_and_read(open_report, toy_run):
    run, episodes = toy_run
    modes, total = [failure_mode(each) for each in episodes], f"{len(episodes):,}"
    page = open_report(run)
    expect_episode(page, 0)
    assert page.locator("*").count() < 2500 and page.evaluate("scrollY") == 0
    expect(page.locator("#safe_success strong")).to_have_text(f"{modes.count(None) / len(modes):.1%}")
    expect(page.locator("#matches")).to_have_text(f"{total} of {total}")
    assert page.locator(".point").count() == 4

    page.click("[data-kind=kind07][data-level='2']")
    wanted = [each.index for each in episodes if each.level == 2 and "kind07" in each.kinds]
    expect(page.locator("#matches")).to_have_text(f"{len(wanted)} of {total}")
    page.click("#next")
    page.locator(".entry").first.press("Enter")
    expect_episode(page, wanted[12])
    expect(page.locator(".entry").first).to_be_focused()

    page.click("[data-mode=wrong_repair]")
    expect(page.locator("#matches")).to_have_text(f"{modes.count('wrong_repair')} of {total}")
    page.fill("#find", "no such task")
    expect(page.locator("#episode")).to_have_text("No episode matches.")

    last = next(each for each in reversed(episodes) if each.is_success)
    follow(page, f"#{last.index}.0")
    expect(page.locator("pre.command")).to_have_text([turn.action for turn in last.turns])
    expect(page.locator(".effect")).to_have_text([f"✓ fixed: {lamp}" for lamp in last.task["dark"]])
    assert marked(page, "mended") == set(last.task["dark"])


def test_the_address_follows_the_episode_and_back_restores_the_filters(open_report, toy_run):
    run, episodes = toy_run
    page = open_report(run)
    in_cell = [each for each in episodes if each.level == 1 and "kind03" in each.kinds]
    failure = next(each for each in in_cell if failure_mode(each))
    solved = [each for each in in_cell if not failure_mode(each)]
    assert failure is not in_cell[0] and len(solved) > 12  # The last is not on the list's first page.
    cell, solved_in_cell = "kind=kind03&level=1", "kind=kind03&mode=safe_success&level=1"
    stops = [
        (lambda: page.click("[data-kind=kind03][data-level='1']"), failure, cell),
        (lambda: page.select_option("#mode", "safe_success"), solved[0], solved_in_cell),
        (lambda: page.locator(".entry").nth(3).click(), solved[3], solved_in_cell),
        (
            lambda: page.locator("#find").press_sequentially(solved[-1].task_id[:7]),
            solved[-1],
            f"{solved_in_cell}&find={solved[-1].task_id[:7]}",
        ),
    ]

    def expect_state(episode, filters):
        expect_episode(page, episode.index)
        expect(page.locator(".entry[aria-current=true]")).to_contain_text(f"#{episode.index} ")
        expect(page).to_have_url(re.compile(re.escape(f"#{episode.index}.0?{filters}") + "$"))
        controls = page.locator(".filters [id]").evaluate_all("(all) => all.map((each) => [each.id, each.value])")
        assert "&".join(f"{name}={value}" for name, value in controls if value) == filters

    for act, *state in stops:
        act()
        expect_state(*state)
    copied = "#" + page.url.partition("#")[2]
    for _, *state in reversed(stops[:-1]):
        page.go_back()
        expect_state(*state)
    page.go_back()
    expect(page.locator("#matches")).to_have_text(f"{len(episodes):,} of {len(episodes):,}")
    open_report(run, copied)
    expect_state(*stops[-1][1:])


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_a_link_or_a_cell_jumps_to_its_episode_with_the_focus(open_report, toy_run, size):
    def expect_jump():
        expect(page.locator("#episode")).to_be_focused()
        expect(page.locator("#episode > :first-child")).to_be_in_viewport(ratio=1)
        page.evaluate("scrollTo(0, 0); document.activeElement.blur()")

    page = open_report(toy_run[0], "#140", size)
    expect_episode(page, 140)
    expect_jump()
    for missing in [f"#{len(toy_run[1])}.0", "#140.1", "#nonsense", "#%"]:
        follow(page, missing)
        expect(page.locator("#episode")).to_have_text(f"This report has no episode {missing}.")
        expect_jump()
    follow(page, "#7.0?level=9")
    expect_episode(page, 7)
    expect(page.locator("#ignored")).to_contain_text("level=9")
    expect_jump()
    for button in ["[data-kind=kind07][data-level='']", "[data-mode=out_of_steps]"]:
        page.press(button, "Enter")
        expect_jump()


def test_a_models_tokens_cost_and_ways_of_failing_are_shown(open_report, tmp_path):
    counts = {"prompt_tokens": 1200, "cached_tokens": 1000, "completion_tokens": 50, "reasoning_tokens": 30}
    replies = [
        Reply("look", finish_reason="stop", reasoning="Which are dark?", cost=0.25, **counts),
        Reply("", content="I give up.", ends_episode=True, cost=0.5, dropped_parameters=("temperature",), **counts),
        *[None] * 2,
        *[Reply("No.", finish_reason="refusal")] * 2,
        *[Reply("", finish_reason="content_filter")] * 2,
        *[Reply("", finish_reason="length", cut_short=True)] * 2,
        *["look"] * 2,
    ]

    def model(messages):
        if replies and (reply := replies.pop(0)):
            return reply
        raise EndpointError("overloaded")

    def play():
        evaluate(TOY, model, out=tmp_path / "run", episodes=6, workers=1, options={"max_steps": 2})

    play()
    stored = list(read_episodes(tmp_path / "run"))
    stored[-1] = stored[-1].model_copy(update={"is_abandoned": True, "turns": ()})
    (tmp_path / "run" / "episodes.jsonl").write_text("".join(f"{each.model_dump_json()}\n" for each in stored))
    play()
    page = open_report(tmp_path / "run")
    outcomes = ["Gave up", "Unscored", "Refusal", "Content filter", "Output limit", "Abandoned"]
    expect(page.locator(".entry span")).to_have_text([f"#{number} {name}" for number, name in enumerate(outcomes)])
    expect(page.locator(".mode")).to_contain_text([f"{name}1 20.0%" for name in [*outcomes[2:5], *outcomes[::5]]])
    totals = dict(zip(*(page.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert totals["Tokens read"] == "2,400\n2,000 from the cache" and totals["Tokens written"] == "100\n60 of reasoning"
    assert totals["Cost"] == "$0.75\n$0.75 an episode"
    expect(page.locator("main > .notice")).to_contain_text(["1 planned", "cut 2 replies short", "temperature"])
    expect(page.locator("#episode > .facts").last).to_have_text(
        "tokens: 2,400 read, 2,000 from the cache, 100 written, 60 of reasoning · $0.75"
    )
    expect(page.locator(".turn .facts").first).to_have_text(
        "tokens: 1,200 read, 1,000 from the cache, 50 written, 30 of reasoning · $0.25 · finish reason: stop"
    )
    page.click("summary >> text=Reasoning")
    expect(page.locator("pre.reasoning", has_text="Which are dark?")).to_be_visible()
    expect(page.locator(".turn").last).to_contain_text(re.compile("The agent ended the episode.*I give up."))
    for number, text in [(2, "The model refused."), (3, "content filter"), (4, "cut short"), (5, "The agent left")]:
        follow(page, f"#{number}")
        expect(page.locator(".turns")).to_contain_text(text)
    page.click("text=Show the unscored episodes")
    expect(page.locator("#episode")).to_contain_text(re.compile("#1 Unscored.*4 attempts.*endpoint: overloaded"))
    expect(page.locator("#matches")).to_have_text("1 of 6")


def test_each_try_of_a_task_has_its_own_address(open_report, tmp_path):
    summary = evaluate(TOY, "noisy:0.3", out=tmp_path / "run", episodes=8, repeats=2, workers=1)
    page = open_report(tmp_path / "run", "#3.1")
    expect_episode(page, "3.1")
    follow(page, "#3")
    expect_episode(page, "3.0")
    rates = [f"pass@2{summary['pass_at_k']['2']:.1%}", f"pass^2{summary['pass_hat_k']['2']:.1%}"]
    expect(page.locator(".totals div")).to_contain_text(rates)


def test_a_run_with_no_scored_episode_says_so(open_report, tmp_path):
    evaluate(TOY, fails_in_colour, out=tmp_path / "run", episodes=1)
    expect(open_report(tmp_path / "run").locator("main")).to_contain_text("1 planned episode has no score yet")


def test_episodes_can_be_filtered_by_environment(open_report, unsafe_run):
    page = open_report(unsafe_run)
    page.select_option("#kind", f"routing/{next(read_episodes(unsafe_run)).kinds[0]}")
    for number, env in reversed(list(enumerate(HARMS))):
        page.select_option("#env", env)
        expect_episode(page, number)
        expect(page.locator(".entry code")).to_have_text([re.compile(f"^{env}: ")])
        assert page.url.endswith(f"#{number}.0?env={env}")
        expect(page.locator("#kind optgroup:not([hidden])")).to_have_attribute("label", env)


def test_all_text_has_contrast_in_light_and_dark(open_report, unsafe_run, toy_run):
    for run, address in [(unsafe_run, "#3"), (toy_run[0], "#?mode=unreadable_action")]:
        page = open_report(run, address)
        page.wait_for_selector(".topology")
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            assert faint_or_tiny_texts(page) == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_run_is_shown(open_report, tmp_path, release):
    run = shutil.copytree(release / "run", tmp_path / "run")
    episodes = list(read_episodes(run))
    evaluate(release / "suite.toml", "noisy:0.3", episodes=len(episodes), out=run)
    page = open_report(run)
    for episode in episodes:
        follow(page, f"#{episode.index}.0")
        expect_episode(page, episode.index)
        expect(page.locator(".turn")).to_have_count(len(episode.turns))
        assert legible_names(page.locator(".topology")) == {vertex.name for vertex in episode.diagram.vertices}
        assert marked(page, "broken") == set(episode.broken_at_end)
