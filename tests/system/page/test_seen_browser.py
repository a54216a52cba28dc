"""seen.js and the example panel, in Chromium and Firefox."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness.lasthop import ROOT, Service, environment, free_port, wait_for
from harness.manual import example
from harness.seen import SECRET, delivered, receipt
from harness.tabs import ChromiumTabs, FirefoxTabs

ENV = {"LASTHOP_RECEIPT_SECRET": SECRET, "LASTHOP_READ_TOKEN": "r", "LASTHOP_WRITE_TOKEN": "w"}
SCRIPT, RESULT = example("seen-html").splitlines()
BADGE = "document.querySelector('#badge:not([hidden])')?.textContent"
# Lets twice as many of a page's timer ticks pass as seen.js needs, however slow the machine is.
LONG_ENOUGH = """new Promise((done) => {
    let ticks = 0;
    setInterval(() => ++ticks === 10 && done(), 250);
})"""
# Keeps how each of a page's posts ended, and its warnings.
WATCH = """<script>
    const [posts, warnings, real] = [[], [], fetch];
    window.fetch = (...all) => real(...all).then(
        (answer) => (posts.push(answer.status), answer),
        (error) => { posts.push("failed"); throw error; });
    console.warn = (...words) => warnings.push(words.join(" "));
</script>"""


@pytest.fixture(params=[ChromiumTabs, FirefoxTabs], ids=["chromium", "firefox"])
def tabs(request):
    with request.param() as it:
        yield it


@pytest.fixture
def port():
    """The application's port, which makes its origin another than Lasthop's."""
    return free_port()


@pytest.fixture
def for_panel(tmp_path, port):
    origin = f"http://127.0.0.1:{port}"
    with Service("serve", "--data", tmp_path / "data", "--receipt-origin", origin, env=ENV) as it:
        yield it


@pytest.fixture
def publish(tmp_path, port, for_panel):
    """Serves a page of the application, and gives its URL."""

    def write(body, name="index.html"):
        script = SCRIPT.replace("https://lasthop.example.com", for_panel.url)
        (tmp_path / name).write_text(f'<!doctype html><meta charset="utf-8">{WATCH}{script}{body}')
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
    own = RESULT.replace("<article", f'<article id="{job_id}" style="margin: 1em 0; {style}"')
    return own.replace("TOKEN", receipt(job_id))


def seen(service):
    rows = service.sql("SELECT job_id FROM events WHERE type = 'seen'")
    return sorted(row["job_id"] for row in rows)


def test_the_panel_is_seen_only_when_open_in_the_tab_in_front(for_panel, port, tabs):
    for_panel.post(delivered("r-1", summary="<i>Sales</i> are up") + delivered("r-2"))

    def states():
        return {for_panel.job(job_id)["state"] for job_id in ["r-1", "r-2"]}

    with example_panel(for_panel, port) as url:
        other, panel = tabs.open("about:blank"), tabs.open(url)
        wait_for(lambda: tabs.evaluate(panel, BADGE) == "2 unseen", "the badge")
        assert "<i>Sales</i> are up" in tabs.evaluate(panel, "document.body.textContent")
        tabs.evaluate(panel, LONG_ENOUGH)
        assert states() == {"delivered_not_seen"}, "the panel is closed"

        tabs.bring_to_front(other)
        wait_for(lambda: tabs.evaluate(panel, "document.hidden"), "the tab to be hidden")
        tabs.evaluate(panel, "document.querySelector('summary').click()")
        tabs.evaluate(panel, LONG_ENOUGH)
        assert states() == {"delivered_not_seen"}, "the tab is hidden"

        tabs.bring_to_front(panel)
        wait_for(lambda: tabs.evaluate(panel, BADGE) is None, "the badge to clear")
        assert states() == {"seen"}
        assert seen(for_panel) == ["r-1", "r-2"]


def test_the_badge_counts_what_the_panel_has_no_room_for(for_panel, port, tabs):
    for_panel.post([event for number in range(11) for event in delivered(f"r-{number}")])
    with example_panel(for_panel, port) as url:
        panel = tabs.open(url)
        wait_for(lambda: tabs.evaluate(panel, BADGE) == "11 unseen", "the badge")
        tabs.evaluate(panel, "document.querySelector('details').open = true")
        wait_for(lambda: tabs.evaluate(panel, BADGE) == "3 unseen", "the badge to fall")
        wait_for(lambda: len(seen(for_panel)) == 8, "the first sightings")
        tabs.evaluate(panel, "document.querySelector('#more a').click()")
        wait_for(lambda: len(seen(for_panel)) == 11, "the rest, in a panel that is still open")
        wait_for(lambda: tabs.evaluate(panel, BADGE) is None, "the badge to go")


def test_a_frame_that_shows_but_has_no_focus_does_not_count(for_panel, publish, tabs):
    publish(result(for_panel, "framed"), "frame.html")
    tab = tabs.open(publish(result(for_panel, "outer") + '<iframe src="frame.html"></iframe>'))
    wait_for(lambda: seen(for_panel), "the outer page's receipt")
    tabs.evaluate(tab, LONG_ENOUGH)
    assert seen(for_panel) == ["outer"]
    tabs.evaluate(tab, "frames[0].focus()")
    wait_for(lambda: seen(for_panel) == ["framed", "outer"], "the frame's receipt")


def test_only_what_is_really_on_screen_counts(for_panel, publish, tabs):
    cover = '<p style="position:absolute; inset:0; margin:0; background:white"></p>'
    sliver = result(for_panel, "sliver", "height:80px")
    parts = [
        result(for_panel, "plain"),
        result(for_panel, "undisplayed", "display:none"),
        result(for_panel, "invisible", "visibility:hidden"),
        result(for_panel, "transparent", "opacity:0"),
        f'<div style="position:relative">{result(for_panel, "covered")}{cover}</div>',
        f'<div style="height:25px; overflow:hidden">{sliver}</div>',
        result(for_panel, "tall", "height:5000px"),
        result(for_panel, "below"),
    ]
    tab = tabs.open(publish("".join(parts)))
    wait_for(lambda: len(seen(for_panel)) >= 2, "the visible results")
    tabs.evaluate(tab, LONG_ENOUGH)
    assert seen(for_panel) == ["plain", "tall"]

    added = json.dumps(result(for_panel, "added"))
    tabs.evaluate(tab, f"document.body.insertAdjacentHTML('beforeend', {added})")
    tabs.evaluate(tab, "added.scrollIntoView()")
    wait_for(lambda: seen(for_panel) == ["added", "below", "plain", "tall"], "the rest")


def test_a_receipt_is_posted_once_even_across_a_reload(for_panel, publish, tabs):
    listener = "<script>addEventListener('lasthop:seen', (e) => e.target.append(' ✓'))</script>"
    url = publish(listener + result(for_panel, "once"))
    tab = tabs.open(url)
    for posts in ["204", ""]:
        wait_for(lambda: tabs.evaluate(tab, "window.once?.textContent") == "The result ✓", "a tick")
        tabs.evaluate(tab, LONG_ENOUGH)
        assert tabs.evaluate(tab, "posts.join()") == posts
        tabs.navigate(tab, url)


@pytest.mark.parametrize("leaves", [False, True], ids=["on the same page", "on the next visit"])
def test_a_failed_post_is_tried_again(for_panel, publish, tabs, leaves):
    tab = tabs.open(publish(result(for_panel, "retried", "display:none")))
    tabs.evaluate(tab, LONG_ENOUGH)
    for_panel.stop()
    tabs.evaluate(tab, "retried.style.display = 'block'")
    wait_for(lambda: tabs.evaluate(tab, "posts[0]") == "failed", "the first try")
    tabs.evaluate(tab, "retried.remove()")
    if leaves:
        tabs.navigate(tab, "about:blank")
    for_panel.start()
    if leaves:
        assert seen(for_panel) == []
        tabs.navigate(tab, publish("<p>Another page</p>", "other.html"))
    wait_for(lambda: seen(for_panel) == ["retried"], "the second try")


def test_an_expired_receipt_is_given_up_with_a_warning(for_panel, publish, tabs):
    tab = tabs.open(publish(f'<p data-lasthop-receipt="{receipt("stale", exp=1)}">result</p>'))
    wait_for(lambda: "has expired" in tabs.evaluate(tab, "warnings.join()"), "the warning")
    tabs.evaluate(tab, LONG_ENOUGH)
    assert (tabs.evaluate(tab, "posts.join()"), seen(for_panel)) == ("410", [])


def test_a_page_of_another_origin_cannot_post(for_panel, publish, tabs):
    tab = tabs.open(publish(result(for_panel, "foreign")).replace("127.0.0.1", "localhost"))
    wait_for(lambda: tabs.evaluate(tab, "window.foreign && posts[0]") == "failed", "the refusal")
    assert seen(for_panel) == []
