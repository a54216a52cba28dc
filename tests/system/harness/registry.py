"""Schema registries: Apicurio's real one, and a stand-in for what only Confluent's has, built from
the documentation and source of its REST API."""

import base64
import json
import re
import subprocess
import threading
import urllib.parse
import uuid
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from harness.lasthop import ROOT, free_port, request, wait_for

PASSWORD = "registry/s3cret"


class Apicurio:
    """Keeps its schemas in memory, and serves at once."""

    def __init__(self, directory: Path) -> None:
        port, [jar] = free_port(), (ROOT / ".cache/schema-registry").glob("*-runner.jar")
        self.root = f"http://127.0.0.1:{port}"
        self.url = f"{self.root}/apis/ccompat/v6"
        address = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
        command = ["java", "-Xmx256m", "-XX:TieredStopAtLevel=1", *address, "-jar", str(jar)]
        with (directory / "registry.log").open("wb") as log:
            self._process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
        wait_for(self._ready, "the registry", seconds=300)

    def _ready(self) -> bool:
        assert self._process.poll() is None, "the registry exited"
        try:
            return request(f"{self.url}/subjects").status == 200
        except OSError:
            return False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def register(
        self, subject: str, schema: object, references: Sequence[Mapping[str, Any]] = ()
    ) -> int:
        body = json.dumps({"schema": json.dumps(schema), "references": references}).encode()
        media_type = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        answer = request(f"{self.url}/subjects/{subject}/versions", body, media_type)
        assert answer.status == 200, answer.text
        return int(answer.json()["id"])


class Registry:
    """The stand-in. It serves at once, and asks for basic authentication."""

    def __init__(self) -> None:
        self.schemas: dict[int, dict[str, Any]] = {}
        self.subjects: dict[str, list[int]] = {}
        # What other contexts than the default hold, by id and qualified subject.
        self.elsewhere: dict[tuple[int, str], dict[str, Any]] = {}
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
        """The schema's id. Ids count from 1, and a schema keeps its id under every subject. Its
        GUID is the same number."""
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
        _, _, path, query, _ = urllib.parse.urlsplit(request.path)
        self.requests.append(path)
        expected = base64.b64encode(f"lasthop:{PASSWORD}".encode()).decode()
        if self.outage is not None:
            return self.outage, {"error_code": self.outage, "message": "Not now"}
        if request.headers.get("Authorization") != f"Basic {expected}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if found := re.fullmatch(r"/schemas/(ids|guids)/(.+)", path):
            wanted = int(found[2]) if found[1] == "ids" else uuid.UUID(found[2]).int
            subject = dict(urllib.parse.parse_qsl(query)).get("subject", "")
            for (other, name), schema in self.elsewhere.items():
                if other == wanted and name.split(":")[-1] == subject:
                    return 200, schema | {"subject": name}
            if entry := self.schemas.get(wanted):
                return 200, entry
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions(?:/(\d+))?", path):
            subject = urllib.parse.unquote(found[1])
            if request.command == "POST":
                return 200, {"id": self.register(subject, json.loads(json.loads(body)["schema"]))}
            for (_, name), schema in self.elsewhere.items():
                if name == subject:
                    return 200, schema | {"subject": name}
            versions = dict(enumerate(self.subjects.get(subject, []), 1))
            if number := versions.get(version := int(found[2] or 0)):
                named = {"subject": subject, "version": version, "id": number}
                return 200, named | self.schemas[number]
            return 404, {"error_code": 40402, "message": "Version not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
