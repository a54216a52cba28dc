"""A stand-in for a Confluent Schema Registry, built from the documentation of its REST API."""

import base64
import json
import re
import threading
import urllib.parse
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

PASSWORD = "registry/s3cret"


class Registry:
    """Serves at once, and asks for basic authentication."""

    def __init__(self) -> None:
        self.schemas: dict[int, dict[str, Any]] = {}
        self.subjects: dict[str, list[int]] = {}
        self.requests: list[str] = []
        # A status to give every request; 0 drops the connection instead.
        self.outage: int | None = None
        self._lock = threading.RLock()
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, answer = registry._answer(self, body)
                if status:
                    self.send_response(status)
                    self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
                    self.end_headers()
                    self.wfile.write(json.dumps(answer).encode())

            do_POST = do_GET

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        password = urllib.parse.quote(PASSWORD, safe="")
        self.url = f"http://lasthop:{password}@127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def register(
        self, subject: str, schema: object, references: Sequence[Mapping[str, Any]] = ()
    ) -> int:
        """The schema's id. Ids count from 1, and a schema keeps its id under every subject."""
        entry: dict[str, Any] = {"schema": json.dumps(schema)}
        if references:
            entry["references"] = list(references)
        with self._lock:
            known = (number for number, other in self.schemas.items() if other == entry)
            number = next(known, len(self.schemas) + 1)
            self.schemas[number] = entry
            if number not in self.subjects.setdefault(subject, []):
                self.subjects[subject].append(number)
        return number

    def _answer(self, request: BaseHTTPRequestHandler, body: bytes) -> tuple[int, object]:
        path = urllib.parse.urlsplit(request.path).path
        self.requests.append(path)
        expected = base64.b64encode(f"lasthop:{PASSWORD}".encode()).decode()
        if self.outage is not None:
            return self.outage, {"error_code": self.outage, "message": "Not now"}
        if request.headers.get("Authorization") != f"Basic {expected}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if entry := self.schemas.get(int(found[1])):
                return 200, entry
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions(?:/(\d+))?", path):
            subject = urllib.parse.unquote(found[1])
            if request.command == "POST":
                return 200, {"id": self.register(subject, json.loads(json.loads(body)["schema"]))}
            versions = dict(enumerate(self.subjects.get(subject, []), 1))
            if number := versions.get(version := int(found[2] or 0)):
                named = {"subject": subject, "version": version, "id": number}
                return 200, named | self.schemas[number]
            return 404, {"error_code": 40402, "message": "Version not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
