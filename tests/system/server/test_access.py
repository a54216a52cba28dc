"""Tokens, the loopback default, and other sites' pages."""

import pytest
from harness.lasthop import Service, lasthop, request

TOKENS = {"LASTHOP_READ_TOKEN": "read-secret", "LASTHOP_WRITE_TOKEN": "write-secret"}
WRITE = ("/v1/events", b'{"type":"job_finished","job_id":"j"}')
READS = [
    ("/v1/jobs/j", None),
    ("/v1/jobs?id=j", None),
    ("/v1/queries/orphans", None),
    ("/v1/sql", b"SELECT 1"),
    ("/v1/snapshot", b""),
    ("/v1/status", None),
    ("/metrics", None),
]


@pytest.mark.quick
def test_each_token_opens_only_its_own_routes(tmp_path):
    with Service("serve", "--data", tmp_path, env=TOKENS | {"LASTHOP_LOG": "debug"}) as service:

        def statuses(path, body):
            tokens = ["write-secret", "read-secret", "read-secre", ""]
            asked = [{"Authorization": f"bearer {token}"} for token in tokens] + [{}]
            return [request(service.url + path, body, headers).status for headers in asked]

        assert statuses(*WRITE) == [200, 403, 401, 401, 401]
        for read in READS:
            assert statuses(*read) == [403, 200, 401, 401, 401], read
        for path in ("/healthz", "/readyz", "/"):
            assert request(service.url + path).status == 200
        assert "LASTHOP_READ_TOKEN" in lasthop("report", "--url", service.url, code=2).stderr
        assert "j" in lasthop("dismiss", "j", "--url", service.url, env=TOKENS).stdout
        shown = service.log() + lasthop("serve", "--help", env=TOKENS).stdout
        assert not any(token in shown for token in TOKENS.values())


def test_without_tokens_other_sites_pages_are_refused(tmp_path):
    with Service("serve", "--data", tmp_path) as service:
        for headers in [
            {"Origin": "https://other.example"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site"},
            {"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"},
        ]:
            for path, body in [WRITE, *READS]:
                assert service.request(path, body, headers).status == 403, (path, headers)
        assert service.job("j") is None
        for headers in [{"Origin": service.url}, {"Host": "localhost:1"}, {"Host": "[::1]:1"}]:
            assert service.request(*WRITE, headers).status == 200


@pytest.mark.parametrize(
    "tokens", [{}, {"LASTHOP_WRITE_TOKEN": "w"}, TOKENS | {"LASTHOP_READ_TOKEN": ""}]
)
def test_listening_beyond_loopback_needs_both_tokens(tmp_path, tokens):
    refused = lasthop("serve", "--data", tmp_path, "--listen", "0.0.0.0:0", env=tokens, code=2)
    assert "--insecure" in refused.stderr


def test_one_token_cannot_be_both(tmp_path):
    same = dict.fromkeys(TOKENS, "x")
    assert "are the same" in lasthop("serve", "--data", tmp_path, env=same, code=2).stderr
