"""The report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from netarena_gym.agents import EndpointError, make_agent
from netarena_gym.evaluation import evaluate, read_episodes
from tests.support.runs import netarena
from tests.support.toy_env import TOY

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "</script></pre><img src=x onerror='document.title=1'><script>document.title=1</script><!-- {{ 7 * 7 }}"
TERMINAL_CODES = "\x1b[2J[bold red]x[/nothing]"

needs_browser = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a copy of the file, alone in its folder. Any error in the page, or any request, fails the test."""
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.endswith("/alone/report.html") or trouble.append(request.url))

    def open_report(run):
        (tmp_path / "alone").mkdir()
        page.goto(shutil.copy(run / "report.html", tmp_path / "alone" / "report.html").as_uri())
        page.wait_for_selector(".turn")
        return page

    yield open_report
    page.close()
    assert not trouble


@needs_browser
def test_markup_stays_text(open_report, tmp_path):
    replies = iter([EndpointError(MARKUP), MARKUP, f'```\nr0: echo "{MARKUP.replace("!", "")}"\n```', TERMINAL_CODES])

    def model(messages):
        if isinstance(reply := next(replies), Exception):
            raise reply
        return reply

    agent = make_agent(model)
    agent.name = MARKUP
    evaluate("routing", agent, out=tmp_path / "run", episodes=1, options={"max_steps": 3})
    page = open_report(tmp_path / "run")
    assert page.title() == f"{MARKUP} on routing" and page.locator("img").count() == 0
    expect(page.locator("h1")).to_contain_text(MARKUP)
    expect(page.locator(".notice li")).to_contain_text(MARKUP)
    expect(page.locator("pre.reply").first).to_have_text(MARKUP)
    expect(page.locator("pre.output")).to_have_text(MARKUP.replace("!", ""))
    expect(page.locator("pre.reply").last).to_contain_text(r"\x1b[2J")
    assert page.locator(".topology rect").count() == len(next(read_episodes(tmp_path / "run")).diagram.vertices)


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


@needs_browser
def test_five_thousand_episodes_can_be_filtered_and_read(open_report, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # Five thousand of them are slow on some disks.
    run = tmp_path / "run"
    summary = evaluate(TOY, "noisy:0.3", out=run, episodes=5000, workers=1, options={"max_steps": 4, "lamps": 5})
    episodes = list(read_episodes(run))
    page = open_report(run)
    assert page.locator("*").count() < 2500
    expect(page.locator("#safe_success strong")).to_have_text(f"{summary['safe_success_rate']:.1%}")
    expect(page.locator("#matches")).to_have_text("5,000 of 5,000")
    assert page.locator(".point").count() == 4

    page.click("[data-kind=kind07][data-level='2']")
    wanted = [each.index for each in episodes if each.level == 2 and "kind07" in each.kinds]
    expect(page.locator("#matches")).to_have_text(f"{len(wanted)} of 5,000")
    page.click("#next")
    page.locator(".entry").first.click()
    expect(page.locator("#episode h2")).to_contain_text(f"#{wanted[12]}")

    page.click("[data-mode=wrong_repair]")
    expect(page.locator("#matches")).to_have_text(f"{summary['failure_modes']['wrong_repair']} of 5,000")
    page.fill("#find", "no such task")
    expect(page.locator("#episode")).to_have_text("No episode matches.")

    last = next(each for each in reversed(episodes) if each.is_success)
    page.evaluate(f"location.hash = '{last.index}.0'")
    expect(page.locator("pre.command")).to_have_text([turn.action for turn in last.turns])
    expect(page.locator(".effect")).to_have_text([f"✓ mended: {lamp}" for lamp in last.task["dark"]])
    assert page.locator(".topology .mended").count() == last.level


@needs_browser
def test_the_viewer_shows_what_a_command_broke(open_report, tmp_path):
    evaluate(
        TOY, lambda _: "off lamp1", out=tmp_path / "run", episodes=1, options={"level": 1, "max_steps": 1, "lamps": 99}
    )
    page = open_report(tmp_path / "run")
    expect(page.locator(".turn.collateral_damage .effect")).to_have_text("✕ broke: lamp1")
    assert page.locator(".topology .broken").count() == 2
