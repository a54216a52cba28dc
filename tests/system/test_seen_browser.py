"""seen.js and the example panel, in Chromium."""

import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness.browser import Tabs
from harness.lasthop import ROOT, Service, environment, free_port, wait_for
from harness.seen import SECRET, delivered, receipt
from playwright.sync_api import expect

pytest_plugins = ["harness.browser"]

ENV = {"LASTHOP_RECEIPT_SECRET": SECRET, "LASTHOP_READ_TOKEN": "r", "LASTHOP_WRITE_TOKEN": "w"}
# Lets twice as many of a page's timer ticks pass as seen.js needs, however slow the machine is.
LONG_ENOUGH = """new Promise((done) => {
    let ticks = 0;
    setInterval(() => ++ticks === 10 && done(), 250);
})"""


@pytest.fixture
def port():
    """The application's port, which makes its origin another than Lasthop's."""
    return free_port()


@pytest.fixture
def service(tmp_path, port):
    origin = f"http://127.0.0.1:{port}"
    with Service("serve", "--data", tmp_path / "data", "--receipt-origin", origin, env=ENV) as it:
        yield it


@pytest.fixture
def publish(tmp_path, port, service):
    """Serves a page of the application, and gives its URL."""

    def write(body, name="index.html"):
        script = f'<script src="{service.url}/seen.js" defer></script>'
        (tmp_path / name).write_text(f"<!doctype html>{script}{body}")
        return f"http://127.0.0.1:{port}/{name}"

    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", port), files) as server:
        threading.Thread(target=server.serve_forever).start()
        yield write
        server.shutdown()


@contextmanager
def example_panel(service, port):
    program = [sys.executable, ROOT / "examples/panel/panel.py"]
    command = [*program, "--url", service.url, "--port", str(port)]
    with subprocess.Popen(
        command, env=environment(ENV), stdout=subprocess.PIPE, text=True
    ) as panel:
        try:
            yield panel.stdout.readline().split()[-1]
        finally:
            panel.terminate()


def result(service, job_id, style=""):
    service.post(delivered(job_id))
    return f'<p id="{job_id}" style="{style}" data-lasthop-receipt="{receipt(job_id)}">result</p>'


def seen(service):
    rows = service.sql("SELECT job_id FROM events WHERE type = 'seen'")
    return sorted(row["job_id"] for row in rows)


def test_the_panel_is_seen_only_when_open_in_the_tab_in_front(service, port):
    service.post(delivered("r-1", summary="<i>Sales</i> are up") + delivered("r-2"))

    def states():
        return {service.job(job_id)["state"] for job_id in ["r-1", "r-2"]}

    with example_panel(service, port) as url, Tabs() as tabs:
        other, panel = tabs.open("about:blank"), tabs.open(url)
        badge = "document.querySelector('#badge:not([hidden])')?.textContent"
        wait_for(lambda: tabs.evaluate(panel, badge) == "2 unseen", "the badge")
        assert "<i>Sales</i> are up" in tabs.evaluate(panel, "document.body.textContent")
        tabs.evaluate(panel, LONG_ENOUGH)
        assert states() == {"delivered_not_seen"}, "the panel is closed"

        tabs.bring_to_front(other)
        wait_for(lambda: tabs.evaluate(panel, "document.hidden"), "the tab to be hidden")
        tabs.evaluate(panel, "document.querySelector('summary').click()")
        tabs.evaluate(panel, LONG_ENOUGH)
        assert states() == {"delivered_not_seen"}, "the tab is hidden"

        tabs.bring_to_front(panel)
        wait_for(lambda: tabs.evaluate(panel, badge) is None, "the badge to clear")
        assert states() == {"seen"}
        assert seen(service) == ["r-1", "r-2"]


def test_a_frame_that_shows_but_has_no_focus_does_not_count(service, publish):
    publish(result(service, "framed"), "frame.html")
    url = publish(result(service, "outer") + '<iframe src="frame.html"></iframe>')
    with Tabs() as tabs:
        tab = tabs.open(url)
        wait_for(lambda: seen(service), "the outer page's receipt")
        tabs.evaluate(tab, LONG_ENOUGH)
        assert seen(service) == ["outer"]
        tabs.evaluate(tab, "frames[0].focus()")
        wait_for(lambda: seen(service) == ["framed", "outer"], "the frame's receipt")


def test_only_what_is_really_on_screen_counts(service, publish, page):
    cover = '<p style="position:absolute; inset:0; margin:0; background:white"></p>'
    sliver = result(service, "sliver", "height:80px")
    parts = [
        result(service, "plain"),
        result(service, "undisplayed", "display:none"),
        result(service, "invisible", "visibility:hidden"),
        result(service, "transparent", "opacity:0"),
        f'<div style="position:relative">{result(service, "covered")}{cover}</div>',
        f'<div style="height:25px; overflow:hidden">{sliver}</div>',
        result(service, "tall", "height:5000px"),
        result(service, "below"),
    ]
    page.goto(publish("".join(parts)))
    wait_for(lambda: len(seen(service)) >= 2, "the visible results")
    page.evaluate(LONG_ENOUGH)
    assert seen(service) == ["plain", "tall"]

    page.evaluate(
        "html => document.body.insertAdjacentHTML('beforeend', html)", result(service, "added")
    )
    page.locator("#added").scroll_into_view_if_needed()
    wait_for(lambda: seen(service) == ["added", "below", "plain", "tall"], "the rest")


def test_a_receipt_is_posted_once_even_across_a_reload(service, publish, page):
    posts = []
    page.on("request", lambda asked: asked.method == "POST" and posts.append(asked.url))
    listener = "<script>addEventListener('lasthop:seen', (e) => e.target.append(' ✓'))</script>"
    page.goto(publish('<meta charset="utf-8">' + listener + result(service, "once")))
    expect(page.locator("#once")).to_have_text("result ✓")
    page.reload()
    page.evaluate(LONG_ENOUGH)
    expect(page.locator("#once")).to_have_text("result ✓")
    assert posts == [f"{service.url}/v1/seen"]


@pytest.mark.parametrize("leaves", [False, True], ids=["on the same page", "on the next visit"])
def test_a_failed_post_is_tried_again(service, publish, page, leaves):
    page.goto(publish(result(service, "retried", "display:none")))
    service.stop()
    with page.expect_event("requestfailed"):
        page.evaluate("retried.style.display = 'block'")
    page.evaluate("retried.remove()")
    if leaves:
        page.goto("about:blank")
    service.start()
    if leaves:
        assert seen(service) == []
        page.goto(publish("<p>Another page</p>", "other.html"))
    wait_for(lambda: seen(service) == ["retried"], "the second try")


def test_an_expired_receipt_is_given_up_with_a_warning(service, publish, page):
    stale = f'<p data-lasthop-receipt="{receipt("stale", exp=1)}">result</p>'
    posts = []
    page.on("request", lambda asked: asked.method == "POST" and posts.append(asked.url))
    with page.expect_console_message(lambda line: "has expired" in line.text):
        page.goto(publish(stale))
    page.evaluate(LONG_ENOUGH)
    assert (len(posts), seen(service)) == (1, [])


def test_a_page_of_another_origin_cannot_post(service, publish, page):
    url = publish(result(service, "foreign")).replace("127.0.0.1", "localhost")
    with page.expect_event("requestfailed", lambda asked: asked.method == "POST"):
        page.goto(url)
    assert seen(service) == []
