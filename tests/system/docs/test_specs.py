"""schemas/event.schema.json and schemas/openapi.json tell the truth about the running service."""

import json
import re
import time
from urllib.parse import quote, urlencode

import jwt
import pytest
from harness.lasthop import ROOT, Service, ago, request, wait_for
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate
from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012

SCHEMAS = ROOT / "schemas"
EVENT = json.loads((SCHEMAS / "event.schema.json").read_text())
API = json.loads((SCHEMAS / "openapi.json").read_text())
DOCUMENTS = Registry().with_resources(
    (name, Resource(document, DRAFT202012))
    for name, document in [("event.schema.json", EVENT), ("openapi.json", API)]
)
OPERATIONS = {
    (method, path): op for path, ops in API["paths"].items() for method, op in ops.items()
}
TOKENS = {
    "writeToken": "write-token-of-this-test",
    "readToken": "read-token-of-this-test",
    "adminToken": "admin-token-of-this-test",
}
SECRET = "0123456789abcdef" * 2
SCENARIO_EVENTS = [
    json.loads(line)
    for file in sorted(SCHEMAS.glob("examples/*.events.jsonl"))
    for line in file.read_text().splitlines()
]


def problems(value, reference="event.schema.json"):
    formats = Draft202012Validator.FORMAT_CHECKER
    checker = Draft202012Validator({"$ref": reference}, registry=DOCUMENTS, format_checker=formats)
    return [error.message for error in checker.iter_errors(value)]


def inside(*keys):
    """A reference into the OpenAPI document."""
    return "openapi.json#/" + "/".join(quote(key.replace("/", "~1")) for key in keys)


@pytest.fixture(scope="module")
def with_scenarios(tmp_path_factory):
    env = {
        "LASTHOP_WRITE_TOKEN": TOKENS["writeToken"],
        "LASTHOP_READ_TOKEN": TOKENS["readToken"],
        "LASTHOP_ADMIN_TOKEN": TOKENS["adminToken"],
        "LASTHOP_RECEIPT_SECRET": SECRET,
    }
    with Service("serve", "--data", tmp_path_factory.mktemp("specs"), env=env) as running:
        assert running.post(SCENARIO_EVENTS).status == 200
        yield running


def call(service, route, status, body=None, headers=None, token=None, **parameters):
    """Asks a route with its documented token, and holds the answer to the document."""
    method, path = route.lower().split()
    operation = OPERATIONS[method, path]
    declared = {each["name"]: each["in"] for each in operation.get("parameters", [])}
    url = path.format_map({name: quote(str(value), "") for name, value in parameters.items()})
    query = urlencode({name: v for name, v in parameters.items() if declared[name] == "query"})
    if token is None:
        token = TOKENS.get(next(iter(operation.get("security", [{}])[0]), None))
    bearer = {"Authorization": f"Bearer {token}"} if token else {}
    answer = request(f"{service.url}{url}?{query}", body, bearer | (headers or {}), method.upper())
    assert answer.status == status, answer.text

    keys = ["paths", path, method, "responses", str(status)]
    response = operation["responses"][str(status)]
    if "$ref" in response:
        keys = response["$ref"].split("/")[1:]
        response = API["components"]["responses"][keys[-1]]
    for name, header in response.get("headers", {}).items():
        assert name in answer.headers or not header.get("required")
    media_type = answer.headers.get_content_type()
    assert media_type in response["content"] if "content" in response else not answer.body
    if answer.body and media_type == "application/json":
        assert not problems(answer.json(), inside(*keys, "content", media_type, "schema"))
    return answer


def refusals(service, events):
    """Posts the events, and gives the indexes of those that were rejected."""
    return {item["index"] for item in service.post(events).json()["rejected"]}


@pytest.mark.quick
def test_both_documents_are_well_formed(with_scenarios):
    Draft202012Validator.check_schema(EVENT)
    validate(API, base_uri=(SCHEMAS / "openapi.json").as_uri())
    assert API["info"]["version"] == call(with_scenarios, "GET /v1/status", 200).json()["version"]


def test_the_examples_and_scenarios_are_valid():
    assert [event for event in EVENT["examples"] + SCENARIO_EVENTS if problems(event)] == []


def test_each_type_has_the_fields_of_its_avro_schema():
    avro = {file.stem: json.loads(file.read_text()) for file in SCHEMAS.glob("*.avsc")}
    assert set(EVENT["properties"]["type"]["enum"]) == set(avro)
    for name, schema in avro.items():
        fields = {"type"} | {field["name"] for field in schema["fields"]}
        event = {"type": name, "job_id": "fields"}
        assert {f for f in EVENT["properties"] if not problems({f: None} | event)} == fields


# Values on either side of each limit. None of them is a spelling that only Lasthop forgives.
IDS = ["a", 2**63 + 1, "x" * 512, "x" * 513, 1.5, True, ["a"], {"a": "b"}]
TIMES = ["2020-09-01T10:00:00.5+02:00", "2020-09-01 10:00:00", "2020-02-30T10:00:00Z", "soon", True]
VALUES = {
    "id": IDS,
    "surface": ["Panel", "x" * 64, "x" * 65, True, ["a"]],
    "text": ["a\nb", "x" * 65_537, True, ["a"]],
    "time": [*TIMES, 1_600_000_000.5, 1_600_000_000_000, "1600000000000000000", -1, 10**20],
    "flag": [True, False, 0, 1, 2, "maybe"],
    "count": [0, 1, 1000, 1001, 1.5, "many"],
    "depends_on": ["a", *([each] for each in IDS)],
    "labels": [{"a": "b"}, {"a": None}, {"a": ["b"]}, "a", ["a"]],
}


def variations():
    for file in sorted(SCHEMAS.glob("*.avsc")):
        for name in ["type", *(field["name"] for field in json.loads(file.read_text())["fields"])]:
            schema = EVENT["properties"][name]
            values = VALUES.get(schema.get("$ref", name).split("/")[-1])
            for value in [None, *(values or [*schema["enum"], "other", 1])]:
                yield {"type": file.stem, "job_id": "variation", name: value}
    for part, parts in [(1, 1), (2, 1000), (1, 1001), (None, None), (1, None)]:
        yield {"type": "delivered", "job_id": "variation", "part": part, "parts": parts}
    for kind in EVENT["properties"]["type"]["enum"]:
        yield from ({"type": kind, "surface": "a", "message_id": id} for id in ["m", " ", None])
    yield {"type": "seen", "job_id": None, "message_id": "m"}
    yield from [{}, {"type": "seen"}, {"job_id": "a"}, {"type": "seen", "job_id": " "}, "seen"]


@pytest.mark.quick
def test_the_schema_and_the_service_accept_and_reject_the_same_events(with_scenarios):
    events = list(variations())
    rejected = refusals(with_scenarios, events)
    assert 200 < len(rejected) < len(events) - 200
    differ = [e for index, e in enumerate(events) if bool(problems(e)) != (index in rejected)]
    assert [str(event)[:120] for event in differ] == []


def test_they_differ_as_the_manual_says(with_scenarios):
    base = {"type": "job_finished", "job_id": "differences"}
    forgiven = [
        {"misspelt": 1},
        {"surface": "panel"},
        {"type": "Job-Finished"},
        {"outcome": ""},
        {"gated": "true"},
        {"summary": 1},
        {"labels": {"a": True}},
    ]
    beyond_a_schema = [
        {"occurred_at": ago(days=-2)},
        {"occurred_at": "2020-02-30 10:00:00"},
        {"type": "delivered", "part": 3, "parts": 2},
        {"job_id": "é" * 512},
        {"summary": "x" * 40_000, "result_ref": "x" * 40_000},
        {"job_id": 1.0},
    ]
    assert all(problems(base | change) for change in forgiven)
    assert refusals(with_scenarios, [base | change for change in forgiven]) == set()
    assert not any(problems(base | change) for change in beyond_a_schema)
    assert len(refusals(with_scenarios, [base | each for each in beyond_a_schema])) == len(
        beyond_a_schema
    )


@pytest.mark.quick
def test_the_routes_are_those_of_the_manual():
    table = (ROOT / "docs/reference/api.md").read_text()
    manual = {(m.lower(), path) for m, path in re.findall(r"`(GET|POST) ([^`?]+)", table)}
    assert manual == set(OPERATIONS)


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_each_route_takes_the_token_that_it_names(with_scenarios, method, path):
    route, names = f"{method} {path}", dict.fromkeys(re.findall(r"{(\w+)}", path), "report")
    if security := OPERATIONS[method, path].get("security"):
        other = TOKENS["readToken" if "writeToken" in security[0] else "writeToken"]
        call(with_scenarios, route, 401, token="", **names)
        call(with_scenarios, route, 403, token=other, **names)
    elif "hooks" in path:
        call(with_scenarios, route, 404, **names)
    else:
        call(with_scenarios, route, 200 if method == "get" else 400)


def test_posting_events(with_scenarios):
    route = "POST /v1/events"
    event = {"type": "seen", "job_id": "posted"}
    cloud = {"specversion": "1.0", "id": "1", "source": "/", "type": "a.seen", "subject": "posted"}
    bodies = [
        ("application/json", event),
        ("application/json", [event, event]),
        ("application/x-ndjson", f"{json.dumps(event)}\n" * 2),
        ("application/cloudevents+json", cloud | {"data": {"surface": "panel"}}),
        ("application/cloudevents-batch+json", [cloud]),
    ]
    assert dict(bodies).keys() == OPERATIONS["post", "/v1/events"]["requestBody"]["content"].keys()
    for media_type, body in bodies:
        keys = ["paths", "/v1/events", "post", "requestBody", "content", media_type, "schema"]
        assert not problems(body, inside(*keys))
        text = body if isinstance(body, str) else json.dumps(body)
        call(with_scenarios, route, 200, text.encode(), {"Content-Type": media_type})
    binary = {f"ce-{name}": value for name, value in cloud.items()}
    assert call(with_scenarios, route, 200, b'{"typo":1}', binary).json()["unknown_fields"] == [
        "typo"
    ]
    call(with_scenarios, route, 422, json.dumps([event, {}]).encode())
    call(with_scenarios, route, 400, b"")
    call(with_scenarios, route, 413, b" " * (16 * 2**20 + 1))
    call(with_scenarios, route, 415, b"{}", {"Content-Encoding": "gzip"})


def test_reading_jobs(with_scenarios):
    documented = API["components"]["schemas"]["Job"]["properties"].keys()
    for job_id in {str(event["job_id"]) for event in SCENARIO_EVENTS if "job_id" in event}:
        assert call(with_scenarios, "GET /v1/jobs/{id}", 200, id=job_id).json().keys() == documented
    call(with_scenarios, "GET /v1/jobs", 200, id=SCENARIO_EVENTS[0]["job_id"])
    call(with_scenarios, "GET /v1/jobs", 400)
    for route in ("GET /v1/jobs", "GET /v1/jobs/{id}"):
        call(with_scenarios, route, 404, id="no/such job")


def test_named_queries_and_their_parameters(with_scenarios):
    route = "GET /v1/queries/{name}"
    name, _, _, _, *filters = OPERATIONS["get", "/v1/queries/{name}"]["parameters"]
    names = name["schema"]["enum"]
    assert call(with_scenarios, route, 404, name="other").json()["error"].endswith(", ".join(names))
    for query in names:
        found = call(with_scenarios, route, 200, name=query).json()
        assert call(with_scenarios, route, 200, name=query, total="true").json() == [
            {"total": len(found)}
        ]
        call(with_scenarios, route, 200, headers={"Accept": "text/csv"}, name=query)
        for each in filters:
            status = 200 if query in re.findall(r"\w+", each["description"]) else 400
            schema = each["schema"]
            for value in schema.get("enum") or schema.get("examples") or ["panel"]:
                call(with_scenarios, route, status, name=query, **{each["name"]: value})
    assert "Link" in call(with_scenarios, route, 200, name="findings", limit=1, offset=1).headers
    call(with_scenarios, route, 400, name="findings", limit=0)


def test_sql_snapshots_status_and_metrics(with_scenarios):
    example = OPERATIONS["post", "/v1/sql"]["requestBody"]["content"]["text/plain"]["example"]
    assert call(with_scenarios, "POST /v1/sql", 200, example.encode()).json()
    call(with_scenarios, "POST /v1/sql", 200, example.encode(), {"Accept": "text/csv"})
    call(with_scenarios, "POST /v1/sql", 400, b"DELETE FROM events")
    call(with_scenarios, "POST /v1/sql", 413, b" " * 70_000)
    call(with_scenarios, "POST /v1/sql", 422, b"FROM range(10000000)")
    for format, status in [("duckdb", 200), ("parquet", 200), ("other", 400)]:
        call(with_scenarios, "POST /v1/snapshot", status, format=format)
    documented = API["components"]["schemas"]["Status"]["properties"].keys()
    assert call(with_scenarios, "GET /v1/status", 200).json().keys() == documented
    call(with_scenarios, "GET /metrics", 200)


def test_dealing_with_rejects_and_warnings(with_scenarios):
    call(with_scenarios, "POST /v1/events", 422, b'{}{"type":"seen","job_id":"odd","typo":1}')
    assert call(with_scenarios, "GET /v1/status", 200).json()["warnings"]
    call(with_scenarios, "POST /v1/warnings/clear", 200)
    call(with_scenarios, "POST /v1/rejects/replay", 400, discard="perhaps")
    assert call(with_scenarios, "POST /v1/rejects/replay", 200).json()["still_rejected"]
    for body, status in [
        ({}, 400),
        ({"all": False}, 400),
        ({"ids": [-1]}, 400),
        ({"ids": []}, 200),
    ]:
        call(with_scenarios, "POST /v1/rejects/discard", status, json.dumps(body).encode())
    assert call(with_scenarios, "POST /v1/rejects/discard", 200, b'{"all":true}').json()[
        "discarded"
    ]


def test_reporting_and_retiring_a_witness(with_scenarios):
    report = {"name": "w", "surface": "slack", "read_until": ago(), "problems": []}
    for route, body, status in [
        ("POST /v1/witnesses", report, 400),
        ("POST /v1/witnesses", report | {"next_within_seconds": 60}, 204),
        ("GET /v1/status", None, 200),
        ("POST /v1/witnesses/retire", {"name": "w"}, 204),
        ("POST /v1/witnesses/retire", {"name": "w"}, 409),
    ]:
        call(with_scenarios, route, status, body and json.dumps(body).encode())


def test_rebuilding(with_scenarios):
    def has_ended():
        return call(with_scenarios, "GET /v1/status", 200).json()["rebuild"] is None

    call(with_scenarios, "POST /v1/rebuild", 202)
    wait_for(has_ended, "the rebuild")


@pytest.mark.quick
def test_the_metrics_are_in_the_manual(with_scenarios):
    exported = set(re.findall(r"^# TYPE (\w+)", with_scenarios.request("/metrics").text, re.M))
    manual = set(re.findall(r"`(lasthop_\w+)", (ROOT / "docs/reference/metrics.md").read_text()))
    assert "lasthop_store_damaged" in exported and exported <= manual


def test_claiming_reconciling_and_erasing(with_scenarios):
    with_scenarios.post([{"type": "job_finished", "job_id": "claimed", "origin_surface": "panel"}])
    for job_id, attempt_id, status in [
        ("claimed", "", 400),
        ("claimed", "a", 201),
        ("claimed", "b", 409),
        ("other", "a", 404),
    ]:
        body = json.dumps({"job_id": job_id, "attempt_id": attempt_id}).encode()
        call(with_scenarios, "POST /v1/claims", status, body)
    for look, status in [
        ({}, 400),
        ({"found": False}, 409),
        ({"found": True, "job_id": "other"}, 404),
        ({"found": True}, 200),
    ]:
        body = json.dumps({"job_id": "claimed"} | look).encode()
        call(with_scenarios, "POST /v1/reconcile", status, body)
    call(with_scenarios, "POST /v1/erase", 400, b"{}")
    assert call(with_scenarios, "POST /v1/erase", 200, b'{"jobs":["claimed"]}').json()["jobs"] == 1


def test_seen_tokens(with_scenarios):
    def receipt(seconds, secret=SECRET):
        claims = {"job_id": "receipt", "surface": "panel", "exp": int(time.time()) + seconds}
        return jwt.encode(claims, secret, "HS256").encode()

    call(with_scenarios, "POST /v1/seen", 204, receipt(3600))
    assert (
        wait_for(lambda: with_scenarios.job("receipt"), "the sighting")["events"][0]["type"]
        == "seen"
    )
    call(with_scenarios, "POST /v1/seen", 403, receipt(3600, SECRET.upper()))
    call(with_scenarios, "POST /v1/seen", 410, receipt(-3600))
