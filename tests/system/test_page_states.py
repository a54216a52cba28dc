"""What the web page says as the service's state changes, and what it changes itself."""

import subprocess

import pytest
from harness.browser import Tabs, fresh_page
from harness.lasthop import Service, ago, free_port, lasthop, wait_for
from harness.page import cells, event, headline, healthy, job_ids, orphan
from playwright.sync_api import expect

pytest_plugins = ["harness.browser"]

INCOMPLETE = "No orphans found, but the data is incomplete"
CLICK_AND_COUNT_REFRESHES = """(button) => {
    const real = fetch;
    window.asked = 0;
    window.fetch = (path, options) => {
        if (path === "v1/status") asked++;
        return real(path, options);
    };
    button.click();
}"""


@pytest.fixture
def service(tmp_path):
    with Service("serve", "--data", tmp_path) as it:
        yield it


def dismiss(page):
    page.get_by_role("button", name="Dismiss…").click()
    page.get_by_label("Why").fill("told them by phone")
    page.get_by_role("button", name="Dismiss job").click()


def test_empty_healthy_and_unreachable_differ_and_follow_without_a_reload(page, service):
    def look():
        section = page.locator("main section").first
        return section.evaluate("(it) => getComputedStyle(it).backgroundColor")

    page.goto(service.url)
    expect(headline(page)).to_have_text("No events yet")
    looks = {look()}

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("status")).to_have_text("Copied.")
    subprocess.run(page.evaluate("navigator.clipboard.readText()"), shell=True, check=True)
    service.post([event("seen", "hello", 0, surface="panel")])
    expect(headline(page)).to_have_text("Nothing wrong")
    looks.add(look())

    service.stop()
    expect(headline(page)).to_have_text("Cannot reach the data")
    expect(page.locator(".tiles")).to_have_count(0)
    looks.add(look())
    assert len(looks) == 3

    service.start()
    service.post(orphan("lost"))
    expect(headline(page)).to_have_text("1 result never reached whoever asked")


def test_only_whole_and_healthy_data_is_nothing_wrong(page, service):
    for events, words in [
        ([event("job_started", "running", 0)], "No results to judge"),
        ([{**each, "occurred_at": ago(days=30)} for each in healthy("old")], "No results to judge"),
        (healthy("job"), "Nothing wrong"),
        ([event("job_started", "stuck", 600)], "No orphans, but some jobs need a look"),
        ([event("dismissed", "stuck", 0)], "Nothing wrong"),
        ([{"type": "job_finished"}], INCOMPLETE),
    ]:
        service.post(events)
        page.goto(service.url)
        expect(headline(page)).to_have_text(words)
    page.get_by_role("link", name="Orphans").click()
    expect(page.locator(".none")).to_have_text(f"{INCOMPLETE}.")
    expect(page.locator(".notice")).to_contain_text("1 input was rejected")
    expect(page.locator(".good")).to_have_count(0)

    lasthop("discard", "--all", "--url", service.url)
    page.goto(service.url)
    expect(headline(page)).to_have_text("Nothing wrong")
    service.post([event("delivered", "job", **{"<b>thread_ts": "other"})])
    expect(headline(page)).to_have_text(INCOMPLETE)
    expect(page.locator(".notice")).to_contain_text('as in job job: "<b>thread_ts" is not a field')


def test_advice_fits_the_outcome_and_waits_for_a_reject(page, service):
    service.post(orphan("sent") + orphan("failed", outcome="failed"))
    service.post([event("delivered", "sent", part=1)])
    page.goto(f"{service.url}/?view=orphans")
    expect(cells(page, "failed").nth(4)).to_have_text("Say that it failed")
    expect(cells(page, "sent").nth(4)).to_have_text("Check its reject first")
    page.get_by_role("link", name="sent").click()
    expect(page.locator(".banner")).to_contain_text("check reject 0 first")
    page.goto(f"{service.url}/?view=orphans&surface=slak")
    expect(page.locator(".none.warn")).to_contain_text("No job has the surface “slak”")


def test_a_service_that_cannot_reach_kafka_is_behind_and_never_fine(page, broker, tmp_path):
    options = ["serve", "--data", tmp_path, "--topic", "page", "--brokers"]
    with Service(*options, broker.address) as service:
        events = healthy("job") + orphan("soon", minutes_ago=0, deliver_by=ago(days=-1))
        wait_for(lambda: service.post(events).status == 200, "the events to be stored")
        page.goto(service.url)
        expect(headline(page)).to_have_text("Nothing wrong")
    with Service(*options, f"127.0.0.1:{free_port()}") as service:
        page.goto(service.url)
        expect(headline(page)).to_have_text(INCOMPLETE)
        expect(page.locator(".notice")).to_contain_text("Lasthop is behind")
        page.goto(f"{service.url}/?job=soon")
        expect(page.locator(".banner")).to_contain_text("Do not act yet")


def test_a_busy_answer_is_tried_again_and_a_failed_query_is_never_an_empty_list(page, service):
    service.post(orphan("lost"))
    busy = {"status": 503, "headers": {"Retry-After": "1"}, "json": {"error": "busy"}}
    page.route("**/queries/orphans?*", lambda route: route.fulfill(**busy), times=1)
    page.goto(f"{service.url}/?view=orphans")
    assert headline(page).inner_text() == "Orphans"
    expect(job_ids(page)).to_have_text(["lost"])
    page.route("**/queries/orphans?*", lambda route: route.fulfill(status=502, body="<html>"))
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("HTTP 502")
    expect(headline(page)).to_have_text("Cannot reach the data")


def test_a_refresh_keeps_focus_and_typing_and_can_be_paused(page, service):
    service.post(orphan("first", minutes_ago=60))
    page.clock.install()
    page.goto(f"{service.url}/?view=orphans")
    page.get_by_label("Job name").fill("half typ")
    service.post(orphan("second"))
    expect(job_ids(page)).to_have_text(["first", "second"])
    expect(page.get_by_label("Job name")).to_be_focused()
    expect(page.get_by_label("Job name")).to_have_value("half typ")

    page.get_by_role("button", name="Pause refreshing").evaluate(CLICK_AND_COUNT_REFRESHES)
    page.clock.fast_forward("10:00")
    assert page.evaluate("asked") == 0
    page.get_by_role("button", name="Resume refreshing").click()
    assert page.evaluate("asked") >= 1


def test_a_hidden_tab_reads_nothing_until_it_is_shown(service):
    with Tabs() as tabs:
        other, tab = tabs.open("about:blank"), tabs.open(service.url)
        wait_for(lambda: "No events yet" in tabs.evaluate(tab, "document.title"), "the page")
        tabs.bring_to_front(other)
        wait_for(lambda: tabs.evaluate(tab, "document.hidden"), "the tab to be hidden")
        hidden_at = tabs.evaluate(tab, "performance.now()")
        service.post(orphan("lost"))
        # Set after the page's own timer and for longer, this one ends after it.
        tabs.evaluate(tab, "new Promise((done) => setTimeout(done, 6000))")
        starts = (
            "performance.getEntriesByName(location.href + 'v1/status').map((it) => it.startTime)"
        )
        assert max(tabs.evaluate(tab, starts)) < hidden_at
        tabs.bring_to_front(tab)
        wait_for(lambda: "1 result" in tabs.evaluate(tab, "document.title"), "the refresh")


@pytest.mark.parametrize("finished_minutes_ago", [30, -30], ids=["usual", "fast worker clock"])
def test_dismissing_works_whatever_the_clocks_say(page, service, finished_minutes_ago):
    service.post(orphan("lost", minutes_ago=finished_minutes_ago, deliver_by=ago(minutes=1)))
    page.clock.set_system_time("2020-01-01")
    page.goto(f"{service.url}/?job=lost")
    dismiss(page)
    expect(headline(page)).to_have_text("Never delivered (dismissed)")
    expect(page.locator(".timeline")).to_contain_text("told them by phone")
    assert service.query("orphans") == []
    assert service.job("lost")["dismissed_at"] > ago(minutes=15)


def test_a_dismissal_that_fails_says_so(page, service):
    service.post(orphan("lost"))
    page.goto(f"{service.url}/?job=lost")
    page.get_by_role("button", name="Dismiss…").click()
    service.stop()
    page.get_by_role("button", name="Dismiss job").click()
    expect(page.get_by_role("dialog")).to_contain_text("The dismissal was not confirmed")


def test_each_token_is_asked_for_when_it_is_needed(page, tmp_path):
    def enter(label, token):
        page.get_by_label(label).fill(token)
        page.keyboard.press("Enter")

    tokens = {"LASTHOP_READ_TOKEN": "reader", "LASTHOP_WRITE_TOKEN": "writer"}
    with Service("serve", "--data", tmp_path, env=tokens) as service:
        service.post(orphan("lost"))
        page.goto(f"{service.url}/?job=lost")
        enter("Read token", "writer")
        expect(page.get_by_role("alert")).to_contain_text("That token was refused")
        enter("Read token", "reader")
        expect(headline(page)).to_have_text("Never delivered (overdue)")
        page.reload()

        dismiss(page)
        expect(page.get_by_role("alert")).to_contain_text("LASTHOP_WRITE_TOKEN")
        enter("Write token", "writer")
        expect(headline(page)).to_have_text("Never delivered (dismissed)")
        assert page.url == f"{service.url}/?job=lost"
        assert page.evaluate("localStorage.length") == 0

        page.get_by_role("button", name="Forget tokens").click()
        expect(headline(page)).to_have_text("Enter the read token")
        assert page.evaluate("sessionStorage.length") == 0

        page.get_by_label("Remember on this device").check()
        enter("Read token", "reader")
        another_tab = page.context.new_page()
        another_tab.goto(f"{service.url}/?view=orphans")
        expect(another_tab.locator(".none.good")).to_have_text("No orphans.")


def test_the_page_says_whose_word_a_delivery_rests_on(browser, tmp_path):
    def receipt(message_id):
        return event(
            "delivered", None, 29, surface="sms", message_id=message_id, witness="<i>telco"
        )

    with (
        Service("serve", "--data", tmp_path) as service,
        fresh_page(browser, base_url=service.url) as page,
    ):
        for job_id in ["a", "b"]:
            sent = event("delivered", job_id, 29, surface="sms", message_id=job_id)
            service.post([*orphan(job_id, "sms"), sent])
        service.post([receipt("<b>stray")])
        page.goto("/")
        expect(headline(page)).to_have_text("No orphans, but some jobs need a look")
        page.get_by_role("link", name="1 receipt with no job").click()
        expect(cells(page, "<b>stray").nth(3)).to_have_text("<i>telco")

        service.post([receipt("a")])
        page.goto("/")
        expect(headline(page)).to_have_text("Nothing wrong")
        expect(cells(page, "sms").nth(5)).to_have_text("50.0%")
        for job_id, witness, receipts in [("a", "<i>telco", 1), ("b", "Only the sender", 0)]:
            page.goto(f"/?job={job_id}")
            expect(page.locator("dt:text('Confirmed by') + dd")).to_have_text(witness)
            expect(page.locator(".timeline").get_by_text("Receipt")).to_have_count(receipts)
