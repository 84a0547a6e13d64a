"""The HTML report, in a real browser with no network."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from haymow import Message, ToolResult
from support.corpus import assistant, user
from support.recordings import CONVERSATION, LINE, compared, step

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None and os.environ.get("CI") != "true":
        pytest.skip("Chromium is not installed")
    assert chromium, "CI must have Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def report(browser, tmp_path):
    """Open the report of a comparison. It may neither log an error nor ask for another file."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.endswith("r.html") or faults.append(request.url))

    def report(conversations, *views):
        compared(conversations, *views, html=tmp_path / "r.html")
        page.goto((tmp_path / "r.html").as_uri(), timeout=120_000)
        return page

    yield report
    page.close()
    assert faults == []


def rows(page):
    cells = "rows => rows.map(row => [...row.children].slice(0, 2).map(cell => cell.textContent))"
    return [" ".join(row).strip() for row in page.locator("#view summary").evaluate_all(cells)]


def go_to(page, call):
    page.fill("#call", str(call))
    page.press("#call", "Enter")


def tidy(history):
    """Drops the task for a note, and clears all results but the newest."""
    if len(history) < 5:
        return history
    cleared = Message.tool(ToolResult(call_id="a", content="[cleared]"))
    return [Message.system("Earlier work"), history[1], cleared, *history[3:]]


def test_it_shows_what_a_request_kept_shortened_dropped_and_lacked(report):
    page = report({"c": CONVERSATION}, tidy)
    expect(page.locator("#measures tr").last).to_contain_text("tidy")
    expect(page.locator("#tradeoff .point")).to_have_count(2)
    expect(page.locator("#caveats")).to_contain_text("held fixed")
    expect(page.locator("#request")).to_contain_text("Call 3 of 3")
    assert rows(page) == ["added", "dropped #1", "kept #2", "shortened #3", "kept #4", "kept #5"]
    expect(page.locator("#lacking code")).to_have_text(["fld_204", LINE])
    expect(page.locator("#lacking li").first).to_contain_text("last seen in #3")
    page.click("#view .shortened summary")
    expect(page.locator("#view pre")).to_contain_text(["[cleared]", LINE])

    go_to(page, 2)
    assert rows(page) == ["kept #1", "kept #2", "kept #3"]
    expect(page.locator("#request")).to_contain_text("29 tokens, 6 of them cached")
    page.click("#next-lack")
    expect(page.locator("#call")).to_have_value("3")
    page.select_option("#policy", label="keep everything")
    expect(page.locator("#lacking")).to_have_text("Nothing")


def test_a_message_that_comes_back_is_kept_and_not_added(report):
    def forgetful(history):
        return history[1:] if len(history) == 3 else history

    page = report({"c": CONVERSATION}, forgetful)
    go_to(page, 3)
    assert rows(page) == [f"kept #{number}" for number in range(1, 6)]


def test_text_stays_text(report):
    markup = '</script><!--<script><img src=x onerror="document.title=1"><a href="x">$style\u2028'

    def named(history):
        return history[-1:]

    named.__name__ = markup
    hostile = [user(markup), assistant(markup), user("Again"), *step("a", markup, text=markup)]
    page = report({"plain": CONVERSATION, markup: hostile}, named)
    page.select_option("#conversation", index=1)
    page.click("#view .dropped summary")
    assert page.locator("#view pre").text_content() == markup
    assert page.locator("#lacking code").first.text_content() in markup
    assert markup in page.locator("#tradeoff .legendtext").all_text_contents()
    assert (page.title(), page.locator("img, a").count()) == ("haymow compare", 0)


def test_a_thousand_calls_stay_small_and_any_can_be_clicked(report, tmp_path):
    def window(history):
        return [history[0], *history[1:][-100:]]

    steps = (step(f"c{n}", f"row_{n} " * 20, row=f"row_{n // 2}") for n in range(1000))
    page = report({"long": [user("Go"), *(m for pair in steps for m in pair)]}, window)
    assert (tmp_path / "r.html").stat().st_size < 8 << 20
    go_to(page, 1000)
    expect(page.locator("#request")).to_contain_text("101 kept, 1,898 dropped")
    assert len(rows(page)) == 15
    page.click("#view .run.dropped > summary")
    expect(page.locator("#view .run.dropped .row")).to_have_count(1892)

    page.locator("#tokens .nsewdrag").first.click(force=True)
    expect(page.locator("#policy")).to_have_value("0")
    assert 490 < int(page.input_value("#call")) < 510
