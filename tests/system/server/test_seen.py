"""Receipts over HTTP and on the command line. test_seen_browser.py has the script's side."""

import json
import re
import time
from datetime import UTC, datetime

import jwt
import pytest
from harness.lasthop import Service, ago, lasthop, request, wait_for
from harness.manual import example
from harness.seen import SECRET, delivered, receipt

ORIGIN = "https://app.example"
ENV = {"LASTHOP_RECEIPT_SECRET": SECRET}
TOKENS = {"LASTHOP_READ_TOKEN": "reader", "LASTHOP_WRITE_TOKEN": "writer"}


@pytest.fixture(scope="module")
def with_origins(tmp_path_factory):
    # Spelt as a person might copy them from an address bar.
    origins = {"LASTHOP_RECEIPT_ORIGIN": "HTTPS://App.example:443/, http://localhost:3000"}
    with Service("serve", "--data", tmp_path_factory.mktemp("d"), env=ENV | TOKENS | origins) as it:
        yield it


def post(service, body, origin=ORIGIN):
    return request(f"{service.url}/v1/seen", body.encode(), {"Origin": origin} if origin else {})


def sightings(service, job_id):
    return [event for event in service.job(job_id)["events"] if event["type"] == "seen"]


@pytest.mark.quick
def test_the_command_makes_a_receipt_that_marks_only_its_job_seen(with_origins):
    with_origins.post(delivered("mine") + delivered("another"))
    options = ["--job-id", "mine", "--surface", "Panel", "--thread", "t", "--actor", "u-7"]
    made = lasthop("receipt", *options, "--expires-in", "1h", env=ENV).stdout
    claims = jwt.decode(made.strip(), SECRET, ["HS256"])
    assert time.time() < claims["exp"] <= time.time() + 3600

    answer = post(with_origins, made)
    assert (answer.status, answer.body) == (204, b"")
    assert answer.headers["Access-Control-Allow-Origin"] == ORIGIN
    (seen,) = sightings(with_origins, "mine")
    assert (seen["surface"], seen["thread"], seen["actor"]) == ("panel", "t", "u-7")
    assert with_origins.job("mine")["state"] == "seen"
    assert with_origins.job("another")["state"] == "delivered_not_seen"


def test_the_documented_test_vector_is_what_the_command_and_pyjwt_make():
    vector = dict(re.findall(r"^(secret|claims|token) +(\S+)$", example("seen-token"), re.M))
    claims = json.loads(vector["claims"])
    assert jwt.encode(claims, vector["secret"], "HS256") == vector["token"]
    made = lasthop(
        *["receipt", "--job-id", claims["job_id"], "--surface", claims["surface"]],
        *["--expires-at", claims["exp"]],
        env={"LASTHOP_RECEIPT_SECRET": vector["secret"]},
    )
    assert made.stdout.strip() == vector["token"]


def test_repeats_do_not_fill_the_log(with_origins):
    with_origins.post(delivered("again"))
    again = receipt("again")
    assert {post(with_origins, again).status for _ in range(30)} == {204}
    # The memory of recent receipts may be cleared once along the way.
    assert len(sightings(with_origins, "again")) in (1, 2)


def test_other_claims_cannot_change_the_type_or_the_time(with_origins):
    with_origins.post(delivered("claims"))
    before = datetime.now(UTC)
    assert (
        post(with_origins, receipt("claims", type="dismissed", occurred_at=ago(days=1))).status
        == 204
    )
    job = with_origins.job("claims")
    assert job["dismissed_at"] is None
    assert datetime.fromisoformat(job["seen_at"]) >= before


def test_long_numeric_ids_keep_their_digits(with_origins):
    number = 2**70 + 1
    with_origins.post(delivered(str(number), thread=str(number)))
    assert post(with_origins, receipt(number, thread=number)).status == 204
    assert with_origins.job(str(number))["state"] == "seen"


def test_a_receipt_for_another_place_does_not_make_the_job_seen(with_origins):
    with_origins.post(delivered("elsewhere"))
    assert post(with_origins, receipt("elsewhere", thread="another")).status == 204
    assert with_origins.job("elsewhere")["state"] == "delivered_not_seen"


def test_bad_receipts_are_refused_with_their_cause_and_store_nothing(with_origins):
    header, _, signature = receipt("decoy").split(".")
    claims = jwt.decode(receipt("bad"), SECRET, ["HS256"])
    before = with_origins.request("/v1/status").json()
    for body, status, words in [
        ("", 400, "three parts"),
        ("x" * 20_000, 413, "16384 bytes"),
        (f"{header}.{receipt('bad').split('.')[1]}.{signature}", 403, "not signed"),
        (jwt.encode(claims, "another secret, just as long as it", "HS256"), 403, "not signed"),
        (jwt.encode(claims, None, "none"), 403, "not signed"),
        (receipt("bad", exp=int(time.time()) - 1), 410, "expired"),
        (receipt("bad", exp=None), 400, "exp:"),
        (receipt("bad", exp=int(time.time() * 1000)), 400, "exp: expected seconds"),
        (receipt("bad", surface=" "), 400, "surface: missing"),
        (receipt(""), 400, "job_id: missing"),
    ]:
        answer = post(with_origins, body)
        assert (answer.status, words in answer.json()["error"]) == (status, True), answer.text
        assert answer.headers["Access-Control-Allow-Origin"] == ORIGIN
    after = with_origins.request("/v1/status").json()
    assert (after["events"], after["rejected"]) == (before["events"], before["rejected"])
    assert SECRET not in with_origins.log()


def test_only_the_configured_origins_and_programs_may_post(with_origins):
    with_origins.post(delivered("origin"))
    for origin in ["https://app.example.net", "http://app.example", "null", with_origins.url]:
        answer = post(with_origins, receipt("origin"), origin)
        assert answer.status == 403
        assert "--receipt-origin" in answer.json()["error"]
        assert "Access-Control-Allow-Origin" not in answer.headers
    assert sightings(with_origins, "origin") == []
    assert post(with_origins, receipt("origin"), "http://localhost:3000").status == 204
    assert post(with_origins, receipt("origin"), origin=None).status == 204


def test_a_link_preview_never_counts_and_a_receipt_is_not_a_token(with_origins):
    with_origins.post(delivered("preview"))
    made = receipt("preview")
    for method in ["GET", "HEAD"]:
        url = f"{with_origins.url}/v1/seen?receipt={made}"
        assert request(url, made.encode(), method=method).status == 405
    bearer = {"Authorization": f"Bearer {made}"}
    assert with_origins.request("/v1/jobs/preview", headers=bearer).status == 401
    assert with_origins.request("/v1/events", b"{}", bearer).status == 401
    assert sightings(with_origins, "preview") == []


def test_without_a_secret_receipts_are_off(tmp_path):
    with Service("serve", "--data", tmp_path) as service:
        answer = post(service, receipt("any"), origin=None)
        assert answer.status == 404
        assert "LASTHOP_RECEIPT_SECRET" in answer.json()["error"]


def test_a_gateway_takes_receipts(broker, tmp_path):
    kafka = ["--brokers", broker.address, "--topic", "receipts"]
    with (
        Service("gateway", *kafka, "--receipt-origin", ORIGIN, env=ENV) as gateway,
        Service("serve", *kafka, "--data", tmp_path) as projector,
    ):
        wait_for(lambda: gateway.post(delivered("far")).status == 200, "the gateway to store")
        assert gateway.request("/seen.js").status == 200
        assert post(gateway, receipt("far")).status == 204
        wait_for(lambda: (projector.job("far") or {}).get("state") == "seen", "the sighting")


@pytest.mark.parametrize(
    ("arguments", "secret", "words"),
    [
        (["receipt", "--job-id", "j", "--surface", "s"], None, "LASTHOP_RECEIPT_SECRET"),
        (["receipt", "--job-id", "j", "--surface", "s"], "hunter2", "openssl rand"),
        (["receipt", "--job-id", "j", "--surface", "s" * 65], SECRET, "surface:"),
        (["serve"], "hunter2", "openssl rand"),
        (["serve", "--receipt-origin", ORIGIN], None, "LASTHOP_RECEIPT_SECRET"),
        (["serve", "--receipt-origin", "*"], SECRET, "https://app.example.com"),
        (["serve", "--receipt-origin", f"{ORIGIN}/panel"], SECRET, "https://app.example.com"),
    ],
)
def test_a_bad_setting_is_an_error_that_keeps_the_secret(arguments, secret, words, tmp_path):
    env = {"LASTHOP_DATA": str(tmp_path)} | ({"LASTHOP_RECEIPT_SECRET": secret} if secret else {})
    done = lasthop(*arguments, env=env, code=2)
    assert words in done.stderr
    assert not secret or secret not in done.stderr
    assert SECRET not in lasthop(arguments[0], "--help", env=ENV).stdout
